package guard

import (
	"slices"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/internal/request"
)

// publish puts a new RuleSet in force, with the state that outlasts a change of the rules.
func (g *Guard) publish(set *RuleSet) {
	g.publishing.Lock()
	defer g.publishing.Unlock()
	previous, monitor := g.Rules(), g.Monitor()
	set.overrides = monitor.Store().Overrides(monitor.Name())
	for _, rule := range set.rules {
		if rule.PolicyFor == nil {
			continue
		}
		if i := previous.indexOrNone(rule.Name); i >= 0 && previous.rules[i].usedCounts != nil {
			rule.usedCounts = previous.rules[i].usedCounts
		} else {
			rule.usedCounts = new(usedCounts)
		}
	}
	if previous != nil && previous.records != nil {
		set.addRecords(previous)
	}
	g.rules.Store(set)
}

// Record makes the guard keep what the operator's page shows, from now on.
func (g *Guard) Record() {
	g.publishing.Lock()
	defer g.publishing.Unlock()
	if set := *g.Rules(); set.records == nil {
		set.addRecords(nil)
		g.rules.Store(&set)
	}
}

// addRecords gives each rule its record in previous, which may be nil, or else a new one.
func (s *RuleSet) addRecords(previous *RuleSet) {
	byName := make(map[string]*rates, len(s.rules))
	for _, rule := range s.rules {
		r := &record{newRates(), newMostRefused()}
		if i := previous.indexOrNone(rule.Name); i >= 0 {
			// The clients that are listed under another kind of key would be read, and masked, in the wrong way.
			if r.rates = previous.records[i].rates; rule.hasFieldsOf(previous.rules[i]) {
				r.clients = previous.records[i].clients
			}
		}
		s.records, byName[rule.Name] = append(s.records, r), r.rates
	}
	s.group, _ = s.group.WithRules(s.names(), func(e core.Event) { byName[e.Rule].add(e.Outcome) }) // it has these names already
}

func (r *compiledRule) hasFieldsOf(other *compiledRule) bool {
	same := func(a, b request.Field) bool { return a.Name == b.Name && a.Public == b.Public }
	return slices.EqualFunc(r.key.Fields, other.key.Fields, same) && slices.EqualFunc(r.address.Fields, other.address.Fields, same)
}

// indexOrNone is index for a RuleSet that may be nil.
func (s *RuleSet) indexOrNone(name string) int {
	if s == nil {
		return -1
	}
	return s.index(name)
}
