package core

// CountsHash returns a number that is equal for policies that have the same counts and bans, within one
// process. It is 0 for a policy that has no count. Unlike [Policy.SameCounts], it does not allocate.
func (p Policy) CountsHash() (hash uint64) {
	if p.Err() != nil || p.def.noAccess {
		return 0
	}
	for i := range p.def.specs {
		limit := &p.def.specs[i].limit
		if hash += limit.Hash; limit.Ban > 0 {
			hash += limit.Hash >> 1
		}
	}
	return hash
}
