package guard

import (
	"context"
	"errors"
	"net/http"
	"slices"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/internal/request"
)

// A Result is the answer to one request. nethttp/adapter explains its methods.
type Result struct {
	set       *RuleSet
	request   *http.Request
	framework request.Framework
	// admission is nil unless a user's function or the handler needs a view of the request.
	admission *admission

	verdict core.Verdict
	// status is that of the refusal, or 0 if the request is admitted.
	status int
	err    error

	// header is that of the response, once SetHeaders has been called.
	header http.Header
	// These tell that a rule of this request has an Adaptive policy, or a Counts function.
	adaptive, counted bool
	postponed         bool
	// routeIsHidden is set before Decide if the handler's request will not show the whole route.
	routeIsHidden bool
}

// Decide decides r and fills in res, which is zero. It writes no response. f may be nil.
func (s *RuleSet) Decide(r *http.Request, f request.Framework, res *Result) {
	res.set, res.request, res.framework = s, r, f
	var err error
	claims := make([]core.Claim, 0, 4)
	if s.needs&request.UserFunc == 0 && !res.changesRequest() {
		claims, err = res.appendClaims(claims, r, r)
	} else {
		claims, err = res.appendClaimsOfView(claims)
	}
	if err == nil && s.overrides.Active() {
		err = res.admitWithOverrides(claims)
	} else if err == nil {
		err = s.group.AdmitInto(r.Context(), &res.verdict, claims)
	}
	if res.admission != nil {
		res.admission.record(claims, &res.verdict, res.routeIsHidden)
	}
	if err != nil {
		res.fail(claims, err)
	} else if !res.verdict.Allowed {
		res.status = http.StatusTooManyRequests
		s.warnIfPooled(res.withAdviceHeaders(), res.verdict.Rule, claimOn(claims, res.verdict.Rule).Key)
	}
	if s.records != nil {
		res.recordRefusals(claims)
	}
}

// appendClaimsOfView is appendClaims for a request that a user's function or the handler gets a view of.
func (res *Result) appendClaimsOfView(claims []core.Claim) ([]core.Claim, error) {
	s := res.set
	res.admission = newAdmission(s, res.request, res.framework)
	defer res.admission.Close()

	// Routers differ on whether they match the decoded path or the raw one. An exemption must hold for
	// both, and a rule applies if it does for either.
	r := &res.admission.Request
	raw := withRawPath(r)
	for _, skip := range s.skips {
		if limited, _ := res.admission.Possibly(skip, r, false); !limited && (raw == r || skip(raw)) {
			return claims, nil
		}
	}
	return res.appendClaims(claims, r, raw)
}

// A readError is the error of a rule's key or PolicyFor. It is never a reason for 403 or 503.
type readError struct{ error }

// appendClaims appends what the request asks of each rule that applies to it.
func (res *Result) appendClaims(claims []core.Claim, r, raw *http.Request) ([]core.Claim, error) {
	s := res.set
	inDoubt := false
	for i, rule := range s.rules {
		plainly := true
		if rule.When != nil {
			var applies bool
			if applies, plainly = res.admission.Possibly(rule.When, r, true); !applies && (raw == r || !rule.When(raw)) {
				continue
			}
		}
		claims = append(claims, core.Claim{})
		claim := &claims[len(claims)-1]
		claim.Rule, claim.WantsRefill = i, s.guard.config.IETF
		err := rule.claim(r, res.framework, claim)
		if err == nil {
			if !plainly && !rule.DryRun && claim.Policy.Queues() {
				claim.NoWait, inDoubt = true, true
			}
			res.adaptive, res.counted = res.adaptive || claim.Policy.IsAdaptive(), res.counted || claim.Provisional
			continue
		}
		if claims = claims[:len(claims)-1]; !rule.DryRun {
			res.verdict.Rule = i
			return claims, readError{err}
		}
		s.logError("a dry run could not read a request", i, err)
	}
	if inDoubt {
		keepOneQueue(claims)
	}
	return claims, nil
}

// keepOneQueue lets a rule that applies only through doubt use its queue, if no other rule has one.
func keepOneQueue(claims []core.Claim) {
	if !slices.ContainsFunc(claims, func(c core.Claim) bool { return c.Policy.Queues() && !c.DryRun && !c.NoWait }) {
		claims[slices.IndexFunc(claims, func(c core.Claim) bool { return c.NoWait })].NoWait = false
	}
}

// withRawPath returns r as a router that does not decode paths sees it.
func withRawPath(r *http.Request) *http.Request {
	if r.URL == nil || r.URL.RawPath == "" {
		return r
	}
	raw := *r
	raw.URL = new(*r.URL)
	raw.URL.Path, raw.Body = r.URL.RawPath, http.NoBody // only one of the two may read the body
	return &raw
}

// fail chooses the status for an error.
func (res *Result) fail(claims []core.Claim, err error) {
	s, v := res.set, &res.verdict
	unread, isReadError := errors.AsType[readError](err)
	if res.err = err; isReadError {
		res.err = unread.error
	}
	switch {
	case errors.Is(res.err, request.ErrRepeated):
		res.status = http.StatusBadRequest
	case errors.Is(err, core.ErrNoAccess):
		res.status = http.StatusForbidden
	case errors.Is(err, core.ErrCostTooHigh):
		res.status = http.StatusTooManyRequests
		v.Decision, _ = s.peek(res.request.Context(), claimOn(claims, v.Rule)) // only for the headers, which a failure leaves out
		v.Allowed, v.RetryAfter = false, 0
	case errors.Is(err, core.ErrOverloaded), errors.Is(err, core.ErrUnavailable),
		errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
		res.status = http.StatusServiceUnavailable
	default:
		res.status = http.StatusInternalServerError
		s.logError("a request could not be decided", v.Rule, res.err)
	}
}

func claimOn(claims []core.Claim, rule int) core.Claim {
	for i := range claims {
		if claims[i].Rule == rule {
			return claims[i]
		}
	}
	return core.Claim{}
}

// Admitted tells whether the handler may run.
func (res *Result) Admitted() bool { return res.status == 0 }

// Decisions returns the decision of each rule that counted the request, by name.
func (res *Result) Decisions() map[string]core.Decision {
	decisions := make(map[string]core.Decision)
	res.set.addDecisions(decisions, &res.verdict)
	return decisions
}

func (s *RuleSet) addDecisions(decisions map[string]core.Decision, v *core.Verdict) {
	for d := range v.Rules() {
		if earlier, ok := decisions[s.name(d.Rule)]; !ok || d.Remaining < earlier.Remaining {
			decisions[s.name(d.Rule)] = d.Decision
		}
	}
}
