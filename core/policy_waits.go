package core

import "slices"

// Waits tells whether the policy can make a request wait: it has a queue or a MaxWait.
func (p Policy) Waits() bool {
	return p.def != nil && slices.ContainsFunc(p.def.specs, func(s spec) bool { return s.queued() || s.maxWait.set })
}
