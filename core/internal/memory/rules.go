package memory

import (
	"maps"
	"sync/atomic"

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
const largeShare = 16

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
	// growing is the rule that was last seen to grow most.
	growing atomic.Int32
	// flooded is the rule that was last chosen because it was growing.
	flooded atomic.Int32
}

// observe notes which large rule has grown most in these locked tables, if any has grown much. It returns the
// size of each large rule.
func (c *ruleChooser) observe(tables ...*table) map[uint16]int {
	sizes, lastSizes, total := make(map[uint16]int), make(map[uint16]int), 0
	for _, t := range tables {
		total += t.addRuleSizes(sizes)
		for _, last := range t.lastSizes {
			lastSizes[last.rule] += int(last.bytes)
		}
	}
	maps.DeleteFunc(sizes, func(_ uint16, bytes int) bool { return bytes <= total/largeShare })

	growing, mostGrowth := anyRule, total/(2*largeShare)
	for rule, bytes := range sizes {
		if growth := bytes - lastSizes[rule]; growth > mostGrowth {
			growing, mostGrowth = only(rule), growth
		}
	}
	if growing != anyRule {
		c.growing.Store(int32(growing))
	}
	return sizes
}

// choose returns the large rule that is growing, since that is the one under a flood. It returns the largest rule
// if none is growing, or if the largest is what an earlier flood left behind.
func (c *ruleChooser) choose(tables []*table) ruleFilter {
	largest, mostBytes, growing := anyRule, 0, anyRule
	for rule, bytes := range c.observe(tables...) {
		if bytes > mostBytes {
			largest, mostBytes = only(rule), bytes
		}
		if only(rule) == ruleFilter(c.growing.Load()) {
			growing = only(rule)
		}
	}
	if growing == anyRule || largest == ruleFilter(c.flooded.Load()) {
		return largest
	}
	c.flooded.Store(int32(growing))
	return growing
}
