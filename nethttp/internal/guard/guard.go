// Package guard is the HTTP logic of the middleware, written once for every framework. Users reach it
// through nethttp, and adapters through nethttp/adapter.
//
// A Guard has a RuleSet. RuleSet.Decide turns a request into a Result, which then either writes the
// refusal or runs the handler.
package guard

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"

	"golang.org/x/time/rate"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/keyfuncs"
)

// Config is what the options set. It does not change once the Guard is made.
type Config struct {
	Settings
	Core     []core.Option
	Observed bool
	Logger   *slog.Logger

	XRateLimit, IETF bool
	KeepsDecision    bool
	Mux              *http.ServeMux

	// Of the responders that suit a request, the last one answers.
	OnRefused, OnError []Responder

	errs []error
}

// Settings are the options that can be replaced together with the rules.
type Settings struct {
	Skips []func(*http.Request) bool
	// Address finds the client of a request whose key is empty. It may be nil.
	Address keyfuncs.Key
}

// Reject notes an error in the options.
func (c *Config) Reject(format string, args ...any) {
	c.errs = append(c.errs, fmt.Errorf(format, args...))
}

// RejectNil notes an error if the argument of an option is nil.
func (c *Config) RejectNil(isNil bool, option string) {
	if isNil {
		c.Reject("the argument of %s is nil; pass a value, or leave the option out", option)
	}
}

// A Guard is what a nethttp.Guard holds. It has no exported fields, since that type would show them.
type Guard struct {
	config Config
	// group has the store and the observers. Each RuleSet has a group of its own, made from this one.
	group *core.Group
	rules atomic.Pointer[RuleSet]
	// publishing is held to replace rules.
	publishing sync.Mutex

	proxyWarning, responderWarning rate.Sometimes
}

// New returns a Guard, or an error that names everything that is wrong in the rules and the options.
func New[Option ~func(*Config)](rules []Rule, settings Settings, options ...Option) (*Guard, error) {
	g := &Guard{config: Config{XRateLimit: true}}
	g.proxyWarning.Interval, g.responderWarning.Interval = warningInterval, warningInterval
	for _, option := range options {
		if option == nil {
			g.config.Reject("an option is nil; leave it out")
			continue
		}
		option(&g.config)
	}

	set, rulesErr := g.compile(rules, settings)
	var groupErr error
	g.group, groupErr = core.NewGroup(set.names(), g.config.Core...)
	return g, g.install(set, errors.Join(errors.Join(g.config.errs...), rulesErr, groupErr))
}

// Replace puts other rules in force, all at once. After an error the present ones stay. The skips in
// settings add to those of the options, and an address in the options wins.
func (g *Guard) Replace(rules []Rule, settings Settings) error {
	return g.install(g.compile(rules, settings))
}

func (g *Guard) install(set *RuleSet, err error) error {
	if err == nil {
		set.group, err = g.group.WithRules(set.names(), set.dryRunLog()...)
	}
	if err != nil {
		return fmt.Errorf("ratelimit: %w", err)
	}
	g.publish(set)
	return nil
}

// Rules returns the rules that are in force.
func (g *Guard) Rules() *RuleSet { return g.rules.Load() }

// Monitor returns the guard's name, store and condition.
func (g *Guard) Monitor() *core.Monitor { return g.group.Monitor() }

// Logger returns where the guard reports.
func (g *Guard) Logger() *slog.Logger { return cmp.Or(g.config.Logger, slog.Default()) }
