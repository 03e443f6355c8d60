package core

import (
	"errors"
	"fmt"
	"reflect"
	"slices"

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
// them or to none. The middleware is built on it.
type Group struct {
	store     Store
	name      string
	shared    bool
	observers []func(Event)
	monitor   *Monitor
	// memory is the store if that is a Memory. Calling it directly keeps the checks on the stack.
	memory *memory.Store

	// These have an element for each rule.
	scopes   []*backend.Scope
	adaptive []*adaptiveRule
}

// NewGroup returns a Group of rules with these names, or an error that names everything that is wrong.
func NewGroup(rules []string, options ...Option) (*Group, error) {
	g := new(Group)
	for _, option := range options {
		option(g)
	}
	errs := []error{g.setRules(rules)}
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
	g.monitor = newMonitor(g)
	g.adaptive = g.monitor.adaptiveRules(rules)
	return g, nil
}

// WithRules returns a Group of other rules, with the same store, name and observers. A rule that keeps
// its name keeps its counts. The new group also has the given observers. g can still be used.
func (g *Group) WithRules(rules []string, observers ...func(Event)) (*Group, error) {
	next := *g
	next.observers = append(slices.Clip(g.observers), observers...)
	if err := next.setRules(rules); err != nil {
		return nil, err
	}
	next.adaptive = g.monitor.adaptiveRules(rules)
	return &next, nil
}

func (g *Group) setRules(rules []string) error {
	if len(rules) > MaxPolicies {
		return fmt.Errorf("there are %d rules; the most is %d", len(rules), MaxPolicies)
	}
	var errs []error
	g.scopes = make([]*backend.Scope, len(rules))
	for i, rule := range rules {
		if rule == "" {
			errs = append(errs, fmt.Errorf("rule %d has no name; give it one, since its counts are kept under it", i))
		} else if slices.Contains(rules[:i], rule) {
			errs = append(errs, fmt.Errorf("two rules are named %q; give each its own name", rule))
		}
		g.scopes[i] = backend.NewScope(g.name, rule)
	}
	return errors.Join(errs...)
}
