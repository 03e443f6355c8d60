package guard

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/core/backend"
	"github.com/ratelimit/ratelimit/internal/request"
)

// This file is what the operator's page reads. It needs a guard on which Record has been called.

// A RuleStatus is a rule and its recent past on this replica.
type RuleStatus struct {
	Rule
	Fields []request.Field
	// Traffic is oldest first, and has been counted for Elapsed.
	Traffic [Steps]Traffic
	Elapsed time.Duration
	// Refused is the clients that were refused lately, the most refused first.
	Refused []RefusedClient
}

// A Client is a key under a rule.
type Client struct {
	// Key may be a secret, unless the client is Public. It is empty if it was too long to keep.
	Key    string
	Public bool
	// Label is for the page, and LogLabel is masked further.
	Label, LogLabel string
}

// A RefusedClient is a client that a rule has refused in the last five minutes.
type RefusedClient struct {
	Client
	Refusals int64
	Last     time.Time
}

func (r *compiledRule) client(key string) Client {
	return Client{key, r.isPublic(key), r.label(key, false), r.label(key, true)}
}

// Status returns the status of each rule, with no more than that many clients.
func (s *RuleSet) Status(clients int) []RuleStatus {
	statuses := make([]RuleStatus, len(s.rules))
	for i, rule := range s.rules {
		status, refused := &statuses[i], s.records[i].clients.all(time.Now())
		status.Rule, status.Fields = rule.Rule, rule.key.Fields
		status.Traffic, status.Elapsed = s.records[i].rates.recent()
		slices.SortFunc(refused, func(a, b refusedClient) int {
			return cmp.Or(cmp.Compare(b.refusals(), a.refusals()), strings.Compare(a.key, b.key))
		})
		for _, c := range refused[:min(len(refused), clients)] {
			client := Client{Label: c.label}
			if c.key != "" {
				client = rule.client(c.key)
			}
			status.Refused = append(status.Refused, RefusedClient{client, c.refusals(), c.last})
		}
	}
	return statuses
}

// HasRule tells whether a rule has that name.
func (s *RuleSet) HasRule(name string) bool { return s.index(name) >= 0 }

// Overrides returns the guard's list, which is first made as recent as it is for a request.
func (s *RuleSet) Overrides() *backend.Overrides {
	s.updateOverrides()
	return s.overrides
}

// QuotaOfKey returns the quota of a Client's key.
func (s *RuleSet) QuotaOfKey(rule, key string) Quota {
	q := s.quota(rule)
	if q.err != nil {
		return q
	}
	r := s.rules[q.claim.Rule]
	q.claim.Key, q.claim.Policy = key, r.Policy
	if source, text, _ := r.sourceOf(key); source == r.key {
		r.setKey(&q.claim, text)
	}
	return q
}

// Client returns whose quota it is. It fails if the quota could not be found, or was typed in a doubtful form.
func (q Quota) Client(ctx context.Context) (Client, error) {
	if q.err != nil {
		return Client{}, q.err
	}
	return q.set.rules[q.claim.Rule].client(q.claim.Key), q.checkKey(ctx)
}

// UnderLastSeen gives a quota with no policy the one that the client had when it was last refused, if it is listed.
func (q Quota) UnderLastSeen() Quota {
	if q.err == nil && q.claim.Policy.IsZero() {
		q.claim.Policy = q.set.records[q.claim.Rule].clients.policyOf(q.claim.Key, time.Now())
		q.lastSeen = !q.claim.Policy.IsZero()
	}
	return q
}

// A Report is all that is known of one client under one rule.
type Report struct {
	// Own is zero if the rule has PolicyFor, and the client's policy is not known.
	Own core.Policy
	// LastSeen tells that Own is from the client's last refusal, and may have changed since.
	LastSeen bool
	// DryRun tells that the rule refuses nobody, whatever the override.
	DryRun   bool
	Override *backend.Override
	// Ignored is why the override does not apply to the client's own policy.
	Ignored error
	// Known has the use under the override and under the client's own policy. Found has that under the
	// rule's other counts, whose limits may be another plan's.
	Known, Found []Use
}

// Report returns the client's real counts, also while it is blocked or exempt. The quota has a Client.
func (q Quota) Report(ctx context.Context) (report Report, err error) {
	rule := q.set.rules[q.claim.Rule]
	report.Own, report.Override = q.claim.Policy, q.set.Overrides().Find(rule.Name, q.claim.Key)
	report.LastSeen, report.DryRun = q.lastSeen, rule.DryRun
	policies := []core.Policy{report.Own}
	if report.Override != nil {
		var policy core.Policy
		if policy, report.Ignored = policyOf(report.Override); report.Ignored == nil && !report.Own.IsZero() {
			report.Ignored = checkReplacement(report.Own, policy)
		}
		if report.Ignored == nil {
			policies = []core.Policy{policy, report.Own}
		}
	}
	for _, policy := range policies {
		if policy.CountsHash() == 0 {
			continue
		}
		d, err := q.set.group.Peek(ctx, q.Under(policy).claim)
		if err != nil {
			return report, err
		}
		if use := (Use{policy, d}); !use.repeats(report.Known) {
			report.Known = append(report.Known, use)
		}
	}
	if rule.usedCounts == nil {
		return report, nil
	}
	found, err := q.usesUnder(ctx, rule.usedCounts.policies())
	for _, use := range found {
		if !use.repeats(report.Known) && !use.repeats(report.Found) {
			report.Found = append(report.Found, use)
		}
	}
	return report, err
}

// repeats tells whether one of the others says as much. Only a policy that has a ban sees the key's ban.
func (u Use) repeats(others []Use) bool {
	return slices.ContainsFunc(others, func(other Use) bool { return other.Policy.SameCounts(u.Policy) && (other.Banned || !u.Banned) })
}

// ResetAll resets every count in the client's Report, and returns how many there are.
func (q Quota) ResetAll(ctx context.Context) (counts int, err error) {
	report, err := q.Report(ctx)
	if err != nil {
		return 0, err
	}
	uses := slices.Concat(report.Known, report.Found)
	for _, use := range uses {
		if err := q.set.group.Reset(ctx, q.Under(use.Policy).claim); err != nil {
			return 0, err
		}
	}
	return len(uses), nil
}
