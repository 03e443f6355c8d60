package core

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/ratelimit/ratelimit/core/backend"
	"github.com/ratelimit/ratelimit/core/internal/memory"
)

// An Option configures [New] or [NewGroup].
type Option func(*Group)

// WithStore keeps the counts in store, in place of a Memory of the limiter's own. Limiters with the
// same store and name share their counts, rule by rule; any other name keeps them apart.
func WithStore(store Store, name string) Option {
	return func(g *Group) { g.store, g.name, g.shared = store, name, true }
}

// WithObserver calls observe with each rule's part in each decision. It is called on the request's own
// goroutine, so it should be quick.
func WithObserver(observe func(Event)) Option {
	return func(g *Group) { g.observers = append(g.observers, observe) }
}

// A Group decides several named rules together, each on its own key: a request is charged to all of
// them or to none. The middleware is built on it, and it serves other protocols the same way.
type Group struct {
	store     Store
	name      string
	shared    bool
	scopes    []*backend.Scope
	observers []func(Event)
	// memory is the store if that is a Memory. Calling it directly keeps the checks on the stack.
	memory *memory.Store
}

// A Claim is what one request asks of one rule.
type Claim struct {
	// Rule is the rule's index among the names given to NewGroup.
	Rule   int
	Policy Policy
	Key    string
	Cost   int

	// DryRun counts and reports the claim, but never lets it refuse or delay the request.
	DryRun bool
	// Adjustable asks for a Ticket, through which the cost can be corrected.
	Adjustable bool
	// Provisional is Adjustable for a charge that may turn out not to count. A refusal then starts no
	// ban; one starts if the charge still stands when the Ticket is closed, and the quota is used up.
	Provisional bool
}

func (c *Claim) isPlain() bool {
	return !c.DryRun && !c.Adjustable && !c.Provisional && c.Policy.def != nil && c.Policy.def.single != nil
}

// A Verdict is a Group's answer to one request.
type Verdict struct {
	Decision
	// Rule is the index of the rule that the Decision or the error is about, or -1 if there is none.
	Rule int
	// Ticket must be closed when the request is done. It is nil if there is nothing to release or correct.
	Ticket *Ticket

	spec *spec
}

// Window returns the time in which the policy that the Decision describes grants its Limit. It is 0
// if that has no one length, as with a month or Concurrency.
func (v Verdict) Window() time.Duration {
	if v.spec == nil {
		return 0
	}
	return time.Duration(float64(v.spec.period()) * (float64(v.Limit) / float64(v.spec.n)))
}

// Concurrent tells whether the Decision describes slots in flight.
func (v Verdict) Concurrent() bool { return v.spec != nil && v.spec.algorithm == concurrency }

// NewGroup returns a Group of rules with these names, or an error that names every mistake.
func NewGroup(rules []string, options ...Option) (*Group, error) {
	g := new(Group)
	for _, option := range options {
		option(g)
	}
	var errs []error
	for i, rule := range rules {
		if rule == "" {
			errs = append(errs, fmt.Errorf("rule %d has no name; give it one, since its counts are kept under it", i))
		} else if slices.Contains(rules[:i], rule) {
			errs = append(errs, fmt.Errorf("two rules are named %q; give each its own name", rule))
		}
		g.scopes = append(g.scopes, backend.NewScope(g.name, rule))
	}
	if slices.ContainsFunc(g.observers, func(observe func(Event)) bool { return observe == nil }) {
		errs = append(errs, errors.New("the observer is nil; pass a function, or leave WithObserver out"))
	}
	if g.shared && g.name == "" {
		errs = append(errs, errors.New(`the name given to WithStore is empty; use one such as "api", which keeps these counts apart from others`))
	}

	switch store := reflect.ValueOf(g.store); {
	case !g.shared:
		g.store = NewMemory()
	case g.store == nil || (store.Kind() == reflect.Pointer && store.IsNil()):
		errs = append(errs, errors.New("the store is nil; use core.NewMemory() or redisstore.New(client)"))
	case !store.Comparable(): // waiters and metrics tell stores apart with ==
		g.store = &struct{ Store }{g.store}
	}
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	if m, ok := g.store.(*Memory); ok {
		g.memory = m.store
	}
	return g, nil
}

// Admit decides one request, which makes at most one claim on each rule. It waits only where a policy
// has a queue or a MaxWait. A refusal is not an error.
func (g *Group) Admit(ctx context.Context, claims ...Claim) (v Verdict, err error) {
	err = g.admit(ctx, claims, &v)
	return
}

func (g *Group) admit(ctx context.Context, claims []Claim, v *Verdict) error {
	if len(claims) == 1 && claims[0].isPlain() {
		c := &claims[0]
		v.Rule, v.spec = c.Rule, &c.Policy.def.specs[0]
		if g.takeSingle(c.Rule, c.Policy.def, c.Key, c.Cost, &v.Decision) {
			return nil
		}
		v.spec = nil
	}
	return g.decide(ctx, claims, waitForPolicy, v)
}

// Peek tells what the claim's key has left, and whether Admit would admit one unit. It charges nothing.
func (g *Group) Peek(ctx context.Context, claim Claim) (Decision, error) {
	return g.inspect(ctx, backend.Peek, claim, waitForPolicy)
}

// Reset forgets the use of the claim's key and lifts its ban. Slots that it holds stay held.
func (g *Group) Reset(ctx context.Context, claim Claim) error {
	if _, err := g.inspect(ctx, backend.Reset, claim, neverWait); !errors.Is(err, ErrNoAccess) {
		return err
	}
	return nil
}

func (g *Group) inspect(ctx context.Context, op backend.Op, claim Claim, mode waitMode) (Decision, error) {
	claim.Cost, claim.DryRun = 1, false
	if err := g.vet(&claim, mode); err != nil {
		return Decision{}, err
	}
	checks := g.appendChecks(make([]backend.Check, 0, usualChecks), &claim, mode)
	for i := range checks {
		checks[i].WaitBudget, checks[i].MayBan = checks[i].Limit.MaxWait, false
	}
	if err := g.apply(ctx, op, checks); err != nil {
		return Decision{}, err
	}
	var d Decision
	d.summarize(checks)
	return d, nil
}

func (g *Group) apply(ctx context.Context, op backend.Op, checks []backend.Check) error {
	if len(checks) == 0 {
		return nil
	}
	if g.memory != nil {
		g.memory.Apply(op, checks)
		return nil
	}
	escaping := slices.Clone(checks)
	if err := g.store.Apply(ctx, op, escaping); err != nil {
		return fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	for i := range checks {
		checks[i].Result = escaping[i].Result
	}
	return nil
}
