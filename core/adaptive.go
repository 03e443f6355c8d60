package core

import (
	"context"
	"hash/maphash"
	"math"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/ratelimit/ratelimit/core/internal/adaptive"
)

// shedRetry is the advice to a request that is shed. Nobody knows when the overload will end.
const shedRetry = time.Second

// An adaptiveRule is one rule's controller, which is made when the rule first has an Adaptive policy.
type adaptiveRule struct {
	controller atomic.Pointer[timedController]
}

type timedController struct {
	*adaptive.Controller
	start time.Time
}

func (c *timedController) now() time.Duration { return time.Since(c.start) }

func (r *adaptiveRule) get() *timedController {
	if r.controller.Load() == nil {
		r.controller.CompareAndSwap(nil, &timedController{adaptive.New(), time.Now()})
	}
	return r.controller.Load()
}

// An adaptivePermit is what a request holds of one controller. They form a list, which may be nil.
type adaptivePermit struct {
	controller *timedController
	permit     adaptive.Permit
	claim      int
	// wouldShed is set in a dry run only.
	wouldShed bool
	next      *adaptivePermit
}

var keySeed = maphash.MakeSeed()

// decideAdaptiveFirst spares the other rules and the store a request that is shed.
func (g *Group) decideAdaptiveFirst(ctx context.Context, claims []Claim, mode waitMode, v *Verdict) error {
	if len(claims) == 1 && g.observers == nil && claims[0].validate(mode) == nil {
		return g.decideAdaptiveAlone(ctx, &claims[0], v)
	}
	held, err := g.admitAdaptive(ctx, claims, v)
	if err != nil {
		return err
	}
	defer func() {
		if v.Ticket == nil { // it was refused, or an observer panicked
			held.cancel()
		}
	}()
	return g.decideCounts(ctx, claims, held, mode, v)
}

// admitAdaptive decides the adaptive claims. If one sheds the request, it fills in v and holds nothing.
func (g *Group) admitAdaptive(ctx context.Context, claims []Claim, v *Verdict) (held *adaptivePermit, err error) {
	for i := range claims {
		claim := &claims[i]
		if !claim.Policy.IsAdaptive() || claim.validate(waitForPolicy) != nil {
			continue
		}
		p := &adaptivePermit{claim: i, next: held}
		if !g.askController(claim, p) {
			held.cancel()
			return nil, g.shed(ctx, claim, v)
		}
		held = p
	}
	return held, nil
}

// decideAdaptiveAlone decides the usual request, which has no other claim and no observer. Its permit is
// part of the ticket's reused memory.
func (g *Group) decideAdaptiveAlone(ctx context.Context, claim *Claim, v *Verdict) error {
	h := holdingsPool.Get().(*holdings)
	if !g.askController(claim, &h.onlyAdaptive) {
		holdingsPool.Put(h)
		return g.shed(ctx, claim, v)
	}
	h.group, h.adaptive = g, &h.onlyAdaptive
	v.setUnlimited()
	v.Ticket = &Ticket{held: h}
	return nil
}

// askController fills in p, and tells whether the request may go on.
func (g *Group) askController(claim *Claim, p *adaptivePermit) bool {
	c := g.adaptive[claim.Rule].get()
	var admitted bool
	p.permit, admitted = c.Admit(c.now(), adaptive.Request{
		Priority: int(claim.Policy.def.priority), Key: maphash.String(keySeed, claim.Key), Route: claim.Route, DryRun: claim.DryRun,
	})
	if !admitted && !claim.DryRun {
		return false
	}
	if p.permit.MustYield() { // so that the time spent waiting for a CPU can be seen
		runtime.Gosched()
		c.Resumed(&p.permit, c.now())
	}
	p.controller, p.wouldShed = c, !admitted
	return true
}

func (g *Group) shed(ctx context.Context, claim *Claim, v *Verdict) error {
	g.emit(ctx, claim, &Event{Outcome: Shed, Err: ErrOverloaded})
	v.Rule, v.RetryAfter = claim.Rule, shedRetry
	return ErrOverloaded
}

// start tells the controllers that the handler starts only now.
func (p *adaptivePermit) start() {
	for ; p != nil; p = p.next {
		p.controller.Started(&p.permit, p.controller.now())
	}
}

// done ends a request whose handler has run.
func (p *adaptivePermit) done() {
	for ; p != nil; p = p.next {
		p.controller.Done(p.permit, p.controller.now())
	}
}

// cancel ends a request whose time says nothing about the server.
func (p *adaptivePermit) cancel() {
	for ; p != nil; p = p.next {
		p.controller.Cancel(p.permit)
	}
}

func (p *adaptivePermit) wouldShedClaim(claim int) bool {
	for ; p != nil; p = p.next {
		if p.claim == claim {
			return p.wouldShed
		}
	}
	return false
}

// peekAdaptive describes a rule's controller: its Used is the requests in flight.
func (g *Group) peekAdaptive(rule int) Decision {
	c := g.adaptive[rule].get()
	d := Decision{Limit: c.Limit(c.now()), Used: c.InFlight()}
	if d.Limit == 0 {
		d.Limit = math.MaxInt
	}
	d.Remaining = max(d.Limit-d.Used, 0)
	if d.Allowed = d.Remaining > 0; !d.Allowed {
		d.RetryAfter = shedRetry
	}
	return d
}

// An AdaptiveLimit is the present state of a rule that has had an Adaptive policy.
type AdaptiveLimit struct {
	Rule string
	// Limit is the most requests that are let in at once. It is 0 while there is no overload, and so no limit.
	Limit    int
	InFlight int
}

// AdaptiveLimits returns the state of each rule that has decided a request by an Adaptive policy.
func (m *Monitor) AdaptiveLimits() (limits []AdaptiveLimit) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for name, rule := range m.adaptive {
		if c := rule.controller.Load(); c != nil {
			limits = append(limits, AdaptiveLimit{name, c.Limit(c.now()), c.InFlight()})
		}
	}
	return limits
}

// adaptiveRules returns the controllers of the rules with these names, and forgets all others.
func (m *Monitor) adaptiveRules(names []string) []*adaptiveRule {
	m.mu.Lock()
	defer m.mu.Unlock()
	rules, byName := make([]*adaptiveRule, len(names)), make(map[string]*adaptiveRule, len(names))
	for i, name := range names {
		if rules[i] = m.adaptive[name]; rules[i] == nil {
			rules[i] = new(adaptiveRule)
		}
		byName[name] = rules[i]
	}
	m.adaptive = byName
	return rules
}
