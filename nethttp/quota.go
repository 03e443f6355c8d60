package nethttp

import (
	"context"
	"net/http"
	"time"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/nethttp/internal/guard"
)

// A Quota is one client's use of one rule, for a usage page or an unlock button. If it could not be
// found, its methods return the reason.
type Quota struct{ inner guard.Quota }

// QuotaOf returns the quota of the client who sent r. In a handler behind the guard, that is the client
// that the request was admitted as: the rule's functions are not called again.
//
// On gin, echo and Fiber, pass the adapter's Request(c).
func (g *Guard) QuotaOf(r *http.Request, rule string) Quota { return Quota{g.inner().QuotaOf(r, rule)} }

// Quota returns the quota of the client that the values name. Give one for each part of the rule's key, in
// order. So Join(User(k), IP()) takes a user and an address, and Global none. In a FirstOf, give "" for
// the parts that the client lacks. For a keyfuncs.Func, give the text that it returns.
func (g *Guard) Quota(rule string, values ...string) Quota {
	return Quota{g.inner().Quota(rule, values...)}
}

// Under says which policy the client is on. A Quota from [Guard.Quota] needs it if the rule has PolicyFor.
func (q Quota) Under(policy core.Policy) Quota { return Quota{q.inner.Under(policy)} }

// Peek tells what the client has used and has left, and whether one unit would pass. It charges nothing.
// It answers under the client's override, if there is one.
func (q Quota) Peek(ctx context.Context) (core.Decision, error) { return q.inner.Peek(ctx) }

// Reset forgets the client's use and lifts its ban. An override stays.
func (q Quota) Reset(ctx context.Context) error { return q.inner.Reset(ctx) }

// Override gives the client another policy under this rule for d, from 1 s to 366 days: core.NoAccess to
// block it, core.Unlimited to exempt it, or a larger or smaller quota. It replaces any earlier override.
// With Redis it holds on every replica within 2 s.
//
// The client's use is kept. So any other policy must have the same counts as the client's own, as
// [core.Policy.SameCounts] defines them, and cannot add a queue. Guards with the same store and name can
// have 10,000 overrides in all.
func (q Quota) Override(ctx context.Context, policy core.Policy, d time.Duration) error {
	return q.inner.Override(ctx, policy, d)
}

// Because gives the reason for [Quota.Override], in at most 200 characters. The operator's page shows it.
func (q Quota) Because(reason string) Quota { return Quota{q.inner.Because(reason)} }

// ClearOverride gives the client its own policy again. It is no error if the client has no override.
func (q Quota) ClearOverride(ctx context.Context) error { return q.inner.ClearOverride(ctx) }
