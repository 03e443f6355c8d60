package request

import "net/http"

// A matcher such as nethttp.Paths has three answers: yes, no, and "it depends on the router" or "on who
// the client is". A rule applies if any way to settle the doubts makes it apply, and an exemption only if all do.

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

// Possibly tells whether matches(r) returns want for any answers of the matchers that are in doubt, and
// whether it does with their usual answers. r has the context of the view. Without doubt, matches is called once.
func (v *View) Possibly(matches func(*http.Request) bool, r *http.Request, want bool) (possibly, plainly bool) {
	c := &v.ctx
	before := c.doubts.Load()
	if matches(r) == want {
		return true, true
	}
	doubts := c.doubts.Load() - before
	if doubts == 0 {
		return false, false
	}
	defer c.answers.Store(0)
	for answers := uint32(1); answers < 1<<doubts && doubts <= maxDoubts; answers++ {
		c.doubts.Store(0)
		if c.answers.Store(answers); matches(r) == want {
			return true, false
		}
		doubts = max(doubts, c.doubts.Load())
	}
	return doubts > maxDoubts, false
}
