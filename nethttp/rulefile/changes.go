package rulefile

import (
	"fmt"
	"iter"
	"maps"
	"slices"

	"github.com/ratelimit/ratelimit/core"
)

// newCounts yields the name of each rule whose counts start again from zero, and the cause.
func newCounts(before, after *file) iter.Seq2[string, string] {
	removed := make(map[string]*rule)
	for _, r := range before.rules {
		removed[r.Name] = r
	}
	earlier := maps.Clone(removed)
	for _, r := range after.rules {
		delete(removed, r.Name)
	}
	return func(yield func(string, string) bool) {
		for _, r := range after.rules {
			var cause string
			if old := earlier[r.Name]; old != nil {
				cause = r.causeOfNewCounts(old)
			} else if len(removed) > 0 {
				cause = fmt.Sprintf("counts are kept under the rule's name, which is new; %q is gone", slices.Sorted(maps.Keys(removed)))
			}
			if cause != "" && !yield(r.Name, cause) {
				return
			}
		}
	}
}

// causeOfNewCounts returns "" if the rule goes on with the counts of its older version.
func (r *rule) causeOfNewCounts(old *rule) string {
	if !slices.Equal(old.keyNames, r.keyNames) {
		return fmt.Sprintf("its key changed from %v to %v", old.keyNames, r.keyNames)
	}
	if startsNewCounts(old.Policy, r.Policy) {
		return fmt.Sprintf("its limit changed from %q to %q", old.Policy, r.Policy)
	}
	clients := make(map[string]bool)
	for _, overrides := range []map[string]core.Policy{old.Overrides, r.Overrides} {
		for key := range overrides {
			if startsNewCounts(old.policyOf(key), r.policyOf(key)) {
				clients[key] = true
			}
		}
	}
	if len(clients) > 0 { // keys may be secrets, so they are not named
		return fmt.Sprintf("its overrides moved %d of its clients to another algorithm, period, zone or start day", len(clients))
	}
	return ""
}

func (r *rule) policyOf(key string) core.Policy {
	if policy, ok := r.Overrides[key]; ok {
		return policy
	}
	return r.Policy
}

func startsNewCounts(before, after core.Policy) bool {
	return before.Len() > 0 && after.Len() > 0 && !before.SameCounts(after)
}
