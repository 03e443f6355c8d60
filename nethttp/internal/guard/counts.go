package guard

import (
	"sync/atomic"

	"github.com/ratelimit/ratelimit/core"
)

const (
	maxUsedCounts = 256
	// countProbes is how many places a count may have in the table.
	countProbes = 8
)

// usedCounts has one policy for each distinct count that a rule's PolicyFor has used. Through those, a
// client's use can be found without knowing its plan.
type usedCounts [maxUsedCounts]atomic.Pointer[usedCount]

type usedCount struct {
	hash   uint64
	policy core.Policy
}

// add notes a policy. If there is no room for it, it replaces another.
func (u *usedCounts) add(policy core.Policy) {
	hash := policy.CountsHash()
	if hash == 0 && (!policy.IsAdaptive() || policy.Err() != nil) {
		return
	}
	for i := range uint64(countProbes) {
		place := &u[(hash+i)%maxUsedCounts]
		if place.Load() == nil {
			place.CompareAndSwap(nil, &usedCount{hash, policy})
		}
		if place.Load().hash == hash {
			return
		}
	}
	u[hash%maxUsedCounts].Store(&usedCount{hash, policy})
}

func (u *usedCounts) policies() (policies []core.Policy) {
	for i := range u {
		if count := u[i].Load(); count != nil {
			policies = append(policies, count.policy)
		}
	}
	return policies
}
