package core

// Len returns the number of policies that have a count: those in an All, or 1. It is 0 for Unlimited and NoAccess.
func (p Policy) Len() int {
	if p.def == nil {
		return 0
	}
	return len(p.def.specs)
}
