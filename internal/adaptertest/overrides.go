package adaptertest

import (
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/internal/harness"
	"github.com/ratelimit/ratelimit/keyfuncs"
	"github.com/ratelimit/ratelimit/nethttp"
)

const asAcme, asGlobex = "GET /do X-User:acme", "GET /do X-User:globex"

func (r *rig) rejects(err error, want string) {
	if r.Helper(); err == nil || !strings.Contains(err.Error(), want) {
		r.Errorf("got the error %v, want one with %q", err, want)
	}
}

func blockExemptAndTopUp(r *rig) {
	guard := r.guard(one(core.FixedWindow(2, 24*time.Hour), keyfuncs.User(UserKey)))
	r.serve(guard)
	acme, ctx := guard.Quota("only", "acme"), r.Context()
	r.expect(asAcme, 200, 200, 429)

	harness.Must(r, acme.Because("paid for more").Override(ctx, core.FixedWindow(4, 24*time.Hour), time.Hour))
	r.has(r.expect(asAcme, 200), limit, "4", remaining, "1")
	r.has(r.expect(asGlobex, 200), limit, "2")
	d, err := acme.Peek(ctx)
	r.is("Peek answers under the top-up", err == nil && d.Limit == 4 && d.Used == 3)

	harness.Must(r, acme.Override(ctx, core.Unlimited(), time.Hour))
	r.has(r.expect(asAcme, 200, 200, 200), limit, "")
	r.advance(time.Hour)
	r.has(r.expect(asAcme, 429), limit, "2")

	harness.Must(r, acme.Override(ctx, core.NoAccess(), time.Hour))
	harness.Must(r, guard.SetRules(one(core.FixedWindow(1, 24*time.Hour), keyfuncs.User(UserKey))))
	harness.Must(r, acme.Reset(ctx))
	r.expect(asAcme, 403)
	_, err = acme.Peek(ctx)
	r.is("Peek reports the block", errors.Is(err, core.ErrNoAccess))
	harness.Must(r, acme.ClearOverride(ctx))
	r.expect(asAcme, 200, 429)
	harness.Must(r, acme.ClearOverride(ctx))
}

func overridesThatAreErrors(r *rig) {
	own := core.TokenBucket(2, time.Hour)
	guard := r.guard(one(own, keyfuncs.User(UserKey)))
	r.serve(guard)
	acme, ctx := guard.Quota("only", "acme"), r.Context()
	r.rejects(acme.Override(ctx, core.TokenBucket(9, time.Minute), time.Hour), "another count")
	r.rejects(acme.Override(ctx, core.All(own, core.Concurrency(1)), time.Hour), "another count")
	r.rejects(acme.Override(ctx, core.Adaptive(), time.Hour), "another count")
	r.rejects(acme.Override(ctx, own.Queue(3), time.Hour), "has a queue")
	r.rejects(acme.Override(ctx, core.Policy{}, time.Hour), "zero value")
	r.rejects(acme.Override(ctx, core.NoAccess(), 60), "from 1s to 366 days")
	r.rejects(acme.Because(strings.Repeat("é", 201)).Override(ctx, core.NoAccess(), time.Hour), "the most is 200")
	r.rejects(guard.Quota("other", "acme").Override(ctx, core.NoAccess(), time.Hour), "no rule")
	r.expect(asAcme, 200, 200, 429)
}

func overridesUnderPolicyFor(r *rig) {
	monthly := func(n, day int) core.Policy { return core.Calendar(n, core.Month, time.UTC).StartDay(day) }
	plans := map[string]core.Policy{"": monthly(1, 5), "later": monthly(1, 17), "suspended": core.NoAccess()}
	rules := []nethttp.Rule{{Name: "plan", Key: keyfuncs.User(UserKey), PolicyFor: func(r *http.Request) (core.Policy, error) {
		return plans[r.Header.Get("X-Plan")], nil
	}}}
	guard, ctx := r.guard(rules), r.Context()
	r.serve(guard)
	r.expect(asAcme, 200, 429)
	r.expect(asGlobex+" X-Plan:later", 200)
	harness.Must(r, guard.SetRules(rules))

	r.rejects(guard.Quota("plan", "acme").Override(ctx, monthly(9, 17), time.Hour), "start-day=5")
	r.rejects(guard.Quota("plan", "new").Override(ctx, monthly(9, 6), time.Hour), "Under")
	harness.Must(r, guard.Quota("plan", "new").Override(ctx, monthly(9, 17), time.Hour))
	harness.Must(r, guard.Quota("plan", "new").Under(monthly(1, 6)).Override(ctx, monthly(9, 6), time.Hour))

	// This guard has the same store and name, and has seen no request.
	unused := r.guard(rules, nethttp.WithStore(r.store, "1"))
	harness.Must(r, unused.Quota("plan", "acme").Override(ctx, monthly(9, 5), time.Hour))
	r.has(r.expect(asAcme, 200), limit, "9", remaining, "7")

	// A top-up does not outlast a change to another count, or a suspension.
	r.has(r.expect(asAcme+" X-Plan:later", 200), limit, "1")
	r.expect(asAcme+" X-Plan:suspended", 403)
	r.is("the log says so", strings.Contains(r.log.String(), "an override is ignored"))

	// The handler's quota has the client's own policy, so that Reset reaches its count.
	harness.Must(r, guard.Quota("plan", "acme").Override(ctx, core.Unlimited(), time.Hour))
	r.handle(func(_ http.ResponseWriter, req *http.Request) {
		quota := guard.QuotaOf(req, "plan")
		r.is("the handler resets and clears", errors.Join(quota.Reset(ctx), quota.ClearOverride(ctx)) == nil)
	})
	r.expect(asAcme, 200)
	r.handle(answerAsAsked)
	r.expect(asAcme, 200, 429)
}
