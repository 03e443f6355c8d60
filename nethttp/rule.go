package nethttp

import (
	"cmp"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/internal/request"
	"github.com/ratelimit/ratelimit/keyfuncs"
)

// A Rule limits one key by one policy. It needs a Name, a Key, and either Policy or PolicyFor.
//
// On gin and echo, the context of the request that its functions get also holds the values set on the
// framework's own.
type Rule struct {
	// Name is what the rule's counts are kept under, and how metrics and logs refer to it.
	Name string
	Key  keyfuncs.Key

	Policy core.Policy
	// PolicyFor picks the policy for each request. A change takes effect at once, and keeps what the key
	// has used as long as the algorithm and the period stay the same. core.NoAccess gives 403, and an
	// error 500.
	PolicyFor func(*http.Request) (core.Policy, error)

	// When applies the rule only to the requests for which it returns true.
	When func(*http.Request) bool
	// Cost gives the units that a request takes, in place of 1. The handler can correct it with [SetCost].
	Cost func(*http.Request) int
	// Counts tells which responses count. The request is charged first, so that parallel ones cannot
	// slip through, and refunded unless its status counts. A panic always counts.
	Counts func(status int) bool
	// DryRun makes the rule count and report, but never refuse, delay or show in a header. It reports to
	// the observer or, without one, to the log.
	DryRun bool
}

// A rule is a Rule made ready.
type rule struct {
	Rule
	key, address *request.Source
	// quoted is the name as a string of RFC 9651.
	quoted   string
	throttle rate.Sometimes
	// usualLimit is the first Limit that the rule sent, which for most rules is the only one.
	usualLimit atomic.Pointer[printed]
}

func (g *Guard) compile(given Rule) *rule {
	r := &rule{
		Rule:     given,
		key:      request.SourceOf(given.Key),
		quoted:   `"` + url.PathEscape(given.Name) + `"`,
		throttle: rate.Sometimes{First: 10, Interval: time.Second},
	}
	switch {
	case r.PolicyFor != nil && !r.Policy.IsZero():
		g.reject("rule %q has both Policy and PolicyFor; keep one", r.Name)
	case r.PolicyFor == nil && r.Policy.Err() != nil:
		g.reject("rule %q: %w", r.Name, r.Policy.Err())
	}
	if r.key == nil {
		g.reject("rule %q has no Key; use one such as keyfuncs.IP(), or keyfuncs.Global() to count all requests together", r.Name)
		return r
	}
	r.address = cmp.Or(r.key.IP, g.address)
	g.costs = g.costs || r.Cost != nil
	g.needs |= r.key.Needs | r.address.Needs
	if r.PolicyFor != nil || r.When != nil || r.Cost != nil {
		g.needs |= request.UserFunc | request.Route // they may call a key
	}
	return r
}

// claim fills in what the request asks of the rule.
func (r *rule) claim(req *http.Request, f request.Framework, c *core.Claim) error {
	c.Cost, c.DryRun, c.Adjustable, c.Provisional = 1, r.DryRun, r.Cost != nil, r.Counts != nil
	if r.Cost != nil {
		c.Cost = r.Cost(req)
		c.Free = c.Cost == 0
	}
	return r.identify(req, f, c)
}

// identify fills in the policy and the key of the request's client.
func (r *rule) identify(req *http.Request, f request.Framework, c *core.Claim) (err error) {
	if c.Policy = r.Policy; r.PolicyFor != nil {
		if c.Policy, err = r.PolicyFor(req); err != nil {
			return err
		}
	}
	if c.Key, err = r.key.Read(req, f); c.Key != "" || err != nil {
		c.Key = realKey(c.Key)
		return err
	}
	address, err := r.address.Read(req, f)
	c.Key = keyless + "@" + address
	return err
}

// keyless begins the key of a request that has none of its own.
const keyless = "\x00"

// realKey keeps a key out of the space of the keyless.
func realKey(key string) string {
	if key != "" && key[0] == keyless[0] {
		return keyless + key
	}
	return key
}
