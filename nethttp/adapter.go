package nethttp

import (
	"net/http"

	"github.com/felixge/httpsnoop"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/internal/request"
)

// A Framework is what an adapter knows about a request that net/http does not. Only the author of an
// adapter needs it.
type Framework interface {
	// Route returns the pattern that r matches, without its method, or "" if it matches none.
	Route(r *http.Request) (string, error)
	// Value returns what the framework's own context holds under key, or nil.
	Value(key any) any
}

// NeedsFramework tells an adapter whether Admit would use a Framework. If not, it may pass nil.
func (g *Guard) NeedsFramework() bool { return g.needs != 0 }

// HandlerOn is Handler for the adapter of a router that is built on net/http's own types.
func (g *Guard) HandlerOn(router Framework, next http.Handler) http.Handler {
	if g.needs&request.Route == 0 {
		router = nil
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		visit, ok := g.Admit(w, r, router)
		switch {
		case !ok:
		case visit == nil:
			next.ServeHTTP(w, r)
		default:
			visit.Serve(func(r *http.Request) int {
				if len(visit.counting) > 0 {
					return httpsnoop.CaptureMetrics(next, w, r).Code
				}
				next.ServeHTTP(w, r)
				return UnknownStatus
			})
		}
	})
}

// Admit is the whole of an adapter's work. It decides the request and sets its headers. If it returns
// false it has written the response, and the adapter stops. Otherwise the adapter runs the handler:
// directly if the Visit is nil, and else through [Visit.Serve].
func (g *Guard) Admit(w http.ResponseWriter, r *http.Request, f Framework) (*Visit, bool) {
	var framework request.Framework
	if g.needs != 0 && f != nil {
		framework = f
		if g.needs&request.UserFunc != 0 {
			loan := request.Lend(r, framework)
			defer loan.Return(r)
			return g.admit(w, r, &loan.Request, framework)
		}
	}
	return g.admit(w, r, r, framework)
}

// admit takes the request twice: as the handler will get it, and as the user's functions do.
func (g *Guard) admit(w http.ResponseWriter, r, lent *http.Request, f request.Framework) (*Visit, bool) {
	// Routers differ on whether they match the decoded path or the raw one. A rule applies if it does
	// under either reading, and an exemption only if it does under both.
	raw := lent
	if lent.URL != nil && lent.URL.RawPath != "" && g.needs&request.UserFunc != 0 {
		raw = undecoded(lent)
	}
	for _, skip := range g.skips {
		if skip(lent) && (raw == lent || skip(raw)) {
			return g.visit(r, nil, nil), true
		}
	}
	claims := make([]core.Claim, 0, 4)
	var unread error // why the last claim could not be made
	for i, rule := range g.rules {
		if rule.When != nil && !rule.When(lent) && (raw == lent || !rule.When(raw)) {
			continue
		}
		claims = append(claims, core.Claim{Rule: i})
		if err := rule.claim(lent, f, &claims[len(claims)-1]); err != nil && rule.DryRun {
			g.logError("a dry run could not read a request", i, err)
			claims = claims[:len(claims)-1]
		} else if err != nil {
			unread = err
			break
		}
	}
	if lent != r { // a response in the framework's terms reads the original
		request.ShareForm(r, lent)
	}
	if unread != nil {
		g.fail(w, lent, claims[len(claims)-1].Rule, unread)
		return nil, false
	}

	v, err := g.group.Admit(r.Context(), claims...)
	switch {
	case err != nil:
		g.turnAway(w, lent, claims, &v, err)
	case !v.Allowed:
		g.refuse(w, lent, &v, nil)
	default:
		if v.Rule >= 0 {
			g.describe(w.Header(), &v)
		}
		return g.visit(r, claims, &v), true
	}
	return nil, false
}

func undecoded(r *http.Request) *http.Request {
	raw := *r
	raw.URL = new(*r.URL)
	raw.URL.Path, raw.Body = r.URL.RawPath, http.NoBody // the body is the first reading's
	return &raw
}
