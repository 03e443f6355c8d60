package memory

import (
	"slices"
	"sync"

	"github.com/ratelimit/ratelimit/core/backend"
	"github.com/ratelimit/ratelimit/core/internal/algo"
)

// The store keeps no list of rules. Each state carries 16 bits of its rule's hash, and eviction adds up the
// sizes of the rules in its sample. Two rules with the same 16 bits are evicted as if they were one.

func ruleOf(scope *backend.Scope) uint16 { return uint16(scope.Hash()) }

// A ruleFilter selects the keys of one rule, or of all.
type ruleFilter int32

const anyRule ruleFilter = 0

func only(rule uint16) ruleFilter { return ruleFilter(rule) + 1 }

func (f ruleFilter) covers(s *algo.State) bool { return f == anyRule || f == only(s.Rule) }

// A rule is large if it takes at least one byte in largeShare of a sample. Evicting from a smaller one
// would free too little.
const largeShare = 32

type ruleSize struct {
	rule  uint16
	bytes uint32
}

// addRuleSizes adds to sizes the memory that evicting each rule's keys would free, and returns the sum.
func (t *table) addRuleSizes(sizes map[uint16]int) (total int) {
	var rule uint16
	pending := 0 // neighbours are usually of one rule, so they share a map update
	for _, e := range t.all() {
		if e.state.HoldsPermits() {
			continue
		}
		if e.state.Rule != rule {
			sizes[rule] += pending
			rule, pending = e.state.Rule, 0
		}
		bytes := entryBytes + t.cell(e).BlockBytes()
		pending, total = pending+bytes, total+bytes
	}
	sizes[rule] += pending
	return total
}

// recordRuleSizes remembers the size of each rule that is large or nearly so. Growth is measured from there.
func (t *table) recordRuleSizes() {
	sizes := make(map[uint16]int)
	total := t.addRuleSizes(sizes)
	t.lastSizes = t.lastSizes[:0]
	for rule, bytes := range sizes {
		if bytes > total/(2*largeShare) {
			t.lastSizes = append(t.lastSizes, ruleSize{rule, uint32(bytes)})
		}
	}
}

// lowerRuleSizes records which rules have shrunk, so that it shows when they grow again.
func (t *table) lowerRuleSizes() {
	sizes := make(map[uint16]int)
	t.addRuleSizes(sizes)
	for i, last := range t.lastSizes {
		t.lastSizes[i].bytes = min(last.bytes, uint32(sizes[last.rule]))
	}
}

// A ruleChooser chooses the rule to evict from. It is safe for concurrent use.
type ruleChooser struct {
	mu sync.Mutex
	// growth is the bytes by which large rules have grown lately. Each new observation halves the older ones.
	growth map[uint16]int
	// flooded is the last rule that was chosen because it had grown much again after an eviction.
	flooded ruleFilter
}

// A measure is the size of a rule in some tables, and its growth since their sizes were recorded.
type measure struct{ bytes, growth int }

// measureLargeRules returns the measure of each large rule in locked tables, and the size of all rules.
func measureLargeRules(tables ...*table) (rules map[uint16]measure, total int) {
	sizes, lastSizes := make(map[uint16]int), make(map[uint16]int)
	for _, t := range tables {
		total += t.addRuleSizes(sizes)
		for _, last := range t.lastSizes {
			lastSizes[last.rule] += int(last.bytes)
		}
	}
	rules = make(map[uint16]measure)
	for rule, bytes := range sizes {
		if bytes > total/largeShare {
			rules[rule] = measure{bytes, max(bytes-lastSizes[rule], 0)}
		}
	}
	return rules, total
}

// observe notes the growth of the rules in a locked table that has been resized.
func (c *ruleChooser) observe(t *table, storeIsHalfEmpty bool) {
	rules, _ := measureLargeRules(t)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.addGrowth(rules); storeIsHalfEmpty {
		c.flooded = anyRule
	}
}

// addGrowth needs the lock.
func (c *ruleChooser) addGrowth(rules map[uint16]measure) {
	growth := make(map[uint16]int)
	for rule, m := range rules {
		if m.growth > 0 {
			growth[rule] = m.growth
		}
	}
	if len(growth) == 0 {
		return
	}
	for rule, bytes := range c.growth {
		if bytes > 1 {
			growth[rule] += bytes / 2
		}
	}
	c.growth = growth
}

// choose returns the large rule that is growing most, since that is the one under a flood. It returns the largest
// rule if none is growing, or if the largest is what an earlier flood left behind.
func (c *ruleChooser) choose(tables []*table) ruleFilter {
	rules, total := measureLargeRules(tables...)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.addGrowth(rules)

	largest, mostBytes, growing, mostGrowth, grewMuch := anyRule, 0, anyRule, 0, false
	for rule, m := range rules {
		if m.bytes > mostBytes {
			largest, mostBytes = only(rule), m.bytes
		}
		if c.growth[rule] > mostGrowth {
			growing, mostGrowth, grewMuch = only(rule), c.growth[rule], m.growth > total/largeShare
		}
	}
	if growing == anyRule || largest == c.flooded {
		return largest
	}
	// Growth before a table's first eviction may be from long before the flood.
	if grewMuch && !slices.ContainsFunc(tables, func(t *table) bool { return !t.hasEvicted }) {
		c.flooded = growing
	}
	return growing
}
