package guard

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/core/backend"
	"github.com/ratelimit/ratelimit/internal/request"
	"github.com/ratelimit/ratelimit/keyfuncs"
)

// A RuleSet is the rules that are in force at one time. It does not change. A request uses one RuleSet
// from start to end, even if the guard gets another meanwhile.
type RuleSet struct {
	guard     *Guard
	group     *core.Group
	overrides *backend.Overrides
	rules     []*compiledRule
	// records has one for each rule, or is nil if the guard has no operator's page.
	records []*record
	// settings are those that came with the rules. skips also has those of the options.
	settings Settings
	skips    []func(*http.Request) bool

	needs request.Needs
	// changesRequest tells that the handler gets a request through which it can reach its admission.
	changesRequest bool
	hasRouteKey    bool
	// headerSets are the distinct names of the rules' headers.
	headerSets []*headerNames
	parts      parts
}

// compile returns a RuleSet without its group, and everything that is wrong in the rules.
func (g *Guard) compile(rules []Rule, settings Settings) (*RuleSet, error) {
	config := &g.config
	set := &RuleSet{guard: g, settings: settings, skips: slices.Concat(config.Skips, settings.Skips), changesRequest: config.KeepsDecision}
	if len(set.skips) > 0 {
		set.needs = userFuncNeeds
	}
	if len(config.OnRefused)+len(config.OnError) > 0 {
		set.needs |= request.Values
	}
	address := cmp.Or(request.SourceOf(config.Address), request.SourceOf(settings.Address), request.SourceOf(keyfuncs.IP()))

	var errs []error
	if len(rules) == 0 {
		errs = append(errs, errors.New("there are no rules; give at least one"))
	}
	for _, rule := range rules {
		errs = append(errs, set.add(rule, address))
	}
	set.parts = set.partsRead()
	return set, errors.Join(append(errs, set.checkQueues(), set.checkSize())...)
}

// userFuncNeeds is what a user's function needs, since it may call any key.
const userFuncNeeds = request.UserFunc | request.Route | request.Values

func (s *RuleSet) add(rule Rule, address *request.Source) error {
	r := &compiledRule{
		Rule:            rule,
		key:             request.SourceOf(rule.Key),
		quotedName:      `"` + url.PathEscape(rule.Name) + `"`,
		overrideWarning: rate.Sometimes{Interval: time.Minute},
		logLimit:        rate.Sometimes{First: 10, Interval: time.Second},
	}
	s.rules = append(s.rules, r)

	var errs []error
	report := func(err error) {
		if err != nil {
			errs = append(errs, fmt.Errorf("rule %q: %w", r.Name, err))
		}
	}
	switch {
	case r.PolicyFor == nil:
		report(r.Policy.Err())
	case !r.Policy.IsZero():
		report(errors.New("it has both Policy and PolicyFor; keep one"))
	}
	names, err := headerNamesFor(r.HeaderSuffix)
	r.headers = s.sharedHeaders(names)
	report(err)
	if r.key == nil {
		report(errors.New("it has no Key; use one such as keyfuncs.IP(), or keyfuncs.Global() to count all requests together"))
		return errors.Join(errs...)
	}

	r.address = cmp.Or(r.key.IP, address)
	s.needs |= r.key.Needs | r.address.Needs
	if r.PolicyFor != nil || r.When != nil || r.Cost != nil {
		s.needs |= userFuncNeeds
	}
	if r.Policy.IsAdaptive() || r.Overrides != nil {
		s.needs |= request.Route
	}
	s.hasRouteKey = s.hasRouteKey || r.key.Needs&request.Route != 0
	s.changesRequest = s.changesRequest || r.Cost != nil || r.hasUserIdentity()
	return errors.Join(errs...)
}

// checkQueues finds two queues that are sure to meet. Two rules with a When may never apply together.
func (s *RuleSet) checkQueues() error {
	var queued []string
	always := false
	for _, r := range s.rules {
		if r.Policy.Queues() && !r.DryRun {
			queued, always = append(queued, r.Name), always || r.When == nil
		}
	}
	if len(queued) > 1 && always {
		return fmt.Errorf("rules %q each have a queue, and would break each other's pace; keep one leaky bucket or Queue", queued)
	}
	return nil
}

func (s *RuleSet) checkSize() error {
	policies := 0
	for _, r := range s.rules {
		policies += max(r.Policy.Len(), 1)
	}
	if policies > core.MaxPolicies {
		return fmt.Errorf("the rules have %d policies in all; the most is %d", policies, core.MaxPolicies)
	}
	return nil
}

// Settings returns the settings that came with the rules.
func (s *RuleSet) Settings() Settings { return s.settings }

// NeedsFramework tells whether Decide would use a framework. If not, it may be given nil.
func (s *RuleSet) NeedsFramework() bool { return s.needs != 0 }

func (s *RuleSet) names() []string {
	names := make([]string, len(s.rules))
	for i, r := range s.rules {
		names[i] = r.Name
	}
	return names
}

// index returns the position of a rule, or -1.
func (s *RuleSet) index(name string) int {
	return slices.IndexFunc(s.rules, func(r *compiledRule) bool { return r.Name == name })
}

// name returns the name of a rule, or "" for -1.
func (s *RuleSet) name(rule int) string {
	if rule < 0 {
		return ""
	}
	return s.rules[rule].Name
}
