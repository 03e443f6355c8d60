package request

import "net/http"

// A matcher such as nethttp.Paths has three answers: yes, no, and "it depends on the router" or "on who
// the client is". An exemption needs a yes. A rule applies if any way to settle the doubts makes it apply.

// maxDoubts is the most doubts that are tried both ways. With more, the rule applies.
const maxDoubts = 4

// InDoubt returns the answer for a matcher that cannot tell. It is false, except while Possibly tries the others.
func InDoubt(r *http.Request) bool {
	v := ViewOf(r.Context())
	if v == nil {
		return false
	}
	earlier := v.ctx.doubts.Add(1) - 1
	return v.ctx.answers.Load()>>earlier&1 != 0
}

// Possibly tells whether when(r) is true for any answers of the matchers that are in doubt. r has the
// context of the view. Without doubt, when is called once.
func (v *View) Possibly(when func(*http.Request) bool, r *http.Request) bool {
	c := &v.ctx
	before := c.doubts.Load()
	if when(r) {
		return true
	}
	doubts := c.doubts.Load() - before
	if doubts == 0 {
		return false
	}
	defer c.answers.Store(0)
	for answers := uint32(1); answers < 1<<doubts && doubts <= maxDoubts; answers++ {
		c.doubts.Store(0)
		if c.answers.Store(answers); when(r) {
			return true
		}
		doubts = max(doubts, c.doubts.Load())
	}
	return doubts > maxDoubts
}
