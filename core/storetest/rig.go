package storetest

import (
	"context"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/core/backend"
)

const (
	key  = "client"
	tick = time.Microsecond
)

// epoch is a midnight in UTC.
var epoch = time.Date(2027, time.March, 1, 0, 0, 0, 0, time.UTC)

// A rig is a store and the clock that it follows.
type rig struct {
	*testing.T
	store core.Store
	now   atomic.Int64
	names int
}

func newRig(t *testing.T, newStore Factory) *rig {
	r := &rig{T: t}
	r.set(epoch)
	r.store = newStore(t, r.time)
	return r
}

func (r *rig) time() time.Time         { return time.UnixMicro(r.now.Load()) }
func (r *rig) set(t time.Time)         { r.now.Store(t.UnixMicro()) }
func (r *rig) advance(d time.Duration) { r.now.Add(d.Microseconds()) }

func (r *rig) must(err error) {
	if r.Helper(); err != nil {
		r.Fatal(err)
	}
}

func equal[T comparable](r *rig, what string, got, want T) {
	if r.Helper(); got != want {
		r.Fatalf("%s: got %+v, want %+v", what, got, want)
	}
}

// A subject is one policy on the rig's store, under a name of its own.
type subject struct {
	*rig
	policy core.Policy
	name   string
	lim    *core.Limiter
	group  *core.Group
}

func (r *rig) subject(p core.Policy) *subject {
	r.names++
	return r.named(p, "s"+strconv.Itoa(r.names))
}

func (r *rig) named(p core.Policy, name string) *subject {
	r.Helper()
	lim, err := core.New(p, core.WithStore(r.store, name))
	r.must(err)
	group, err := core.NewGroup([]string{core.DefaultRule, "second", "third"}, core.WithStore(r.store, name))
	r.must(err)
	return &subject{r, p, name, lim, group}
}

// under returns the same counters under another policy.
func (s *subject) under(p core.Policy) *subject { return s.named(p, s.name) }

// healthy fails on an error, and on an answer that did not come from the store under test.
func (s *subject) healthy(d core.Decision, err error) core.Decision {
	if s.Helper(); err != nil || d.Degraded {
		s.Fatalf("%v: got %+v, %v", s.policy, d, err)
	}
	return d
}

func (s *subject) allow(n int) core.Decision {
	s.Helper()
	return s.healthy(s.lim.AllowN(s.Context(), key, n))
}

func (s *subject) peek() core.Decision {
	s.Helper()
	return s.healthy(s.lim.Peek(s.Context(), key))
}

func (s *subject) admit(claims ...core.Claim) core.Verdict {
	s.Helper()
	v, err := s.group.Admit(s.Context(), claims...)
	s.healthy(v.Decision, err)
	return v
}

// open admits a request whose cost can be corrected, and returns the function that does so.
func (s *subject) open(cost int) (settle func(cost int)) {
	s.Helper()
	v := s.admit(core.Claim{Policy: s.policy, Key: key, Cost: cost, Free: cost == 0, Adjustable: true})
	s.is("an adjustable claim is admitted", v.Allowed)
	return func(cost int) { s.close(v, cost) }
}

func (s *subject) close(v core.Verdict, cost int) {
	s.Helper()
	s.must(v.Ticket.SetCost(0, cost))
	s.must(v.Ticket.Close(s.Context()))
}

// burst sends n requests at once and returns how many pass.
func (s *subject) burst(n int) (admitted int) {
	s.Helper()
	for range n {
		if s.allow(1).Allowed {
			admitted++
		}
	}
	return admitted
}

func (s *subject) is(what string, holds bool) {
	if s.Helper(); !holds {
		s.Fatalf("%v: not so: %s", s.policy, what)
	}
}

func (s *subject) count(what string, got, want int) {
	s.Helper()
	equal(s.rig, s.policy.String()+": "+what, got, want)
}

func (s *subject) time(what string, got, want time.Duration) {
	s.Helper()
	equal(s.rig, s.policy.String()+": "+what, got, want)
}

// A queue takes turns without waiting for them, since timers do not follow the rig's clock.
type queue struct {
	core.Store
	subject *subject
	last    backend.Check
}

func (s *subject) queue() *queue { return &queue{Store: s.store, subject: s} }

// Apply hides the wait from the limiter.
func (q *queue) Apply(ctx context.Context, op backend.Op, checks []backend.Check) error {
	err := q.Store.Apply(ctx, op, checks)
	if q.last = checks[0]; q.last.Allowed {
		checks[0].Delay = 0
	}
	return err
}

// join returns the decision of a Wait, and how long it would have waited.
func (q *queue) join(n int) (core.Decision, time.Duration) {
	s := q.subject
	s.Helper()
	group, err := core.NewGroup([]string{core.DefaultRule}, core.WithStore(q, s.name))
	s.must(err)
	v, err := group.Admit(s.Context(), core.Claim{Policy: s.policy, Key: key, Cost: n})
	return s.healthy(v.Decision, err), time.Duration(q.last.Delay) * tick
}

// cancel gives back a turn, as a waiter does whose context ends. It tells whether the store took it.
func (q *queue) cancel(turn backend.Check) bool {
	turn.Cost, turn.MayBan = -turn.Cost, false
	refund := []backend.Check{turn}
	q.subject.must(q.Store.Apply(q.subject.Context(), backend.Settle, refund))
	return refund[0].TurnReturned
}

// counting returns a policy of each kind that admits n at once and is full again within per.
func counting(n int, per time.Duration) []core.Policy {
	return []core.Policy{
		core.FixedWindow(n, per),
		core.FixedWindow(n, per).Aligned(time.UTC),
		core.SlidingWindow(n, per),
		core.SlidingLog(n, per),
		core.TokenBucket(n, per),
		core.All(core.SlidingWindow(n, per), core.TokenBucket(2*n, per)),
	}
}
