package guard

import (
	"hash/maphash"
	"net/http"
	"sync/atomic"

	"golang.org/x/time/rate"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/internal/request"
	"github.com/ratelimit/ratelimit/keyfuncs"
)

// A Rule is a nethttp.Rule, which explains the fields, and what only a rule file can add.
type Rule struct {
	Name         string
	Key          keyfuncs.Key
	Policy       core.Policy
	PolicyFor    func(*http.Request) (core.Policy, error)
	When         func(*http.Request) bool
	Cost         func(*http.Request) int
	Counts       func(status int) bool
	DryRun       bool
	HeaderSuffix string

	// Match describes When, for the operator's page.
	Match string
	// Overrides gives some clients another policy, by the text of their key.
	Overrides map[string]core.Policy
}

// A compiledRule is a Rule that is ready for use.
type compiledRule struct {
	Rule
	key, address *request.Source
	headers      *headerNames
	// quotedName is the name as a string of RFC 9651.
	quotedName string
	logLimit   rate.Sometimes
	// usualLimit is the first Limit that the rule sent, which for most rules is the only one.
	usualLimit atomic.Pointer[formatted]
	// usedCounts is nil without PolicyFor.
	usedCounts      *usedCounts
	overrideWarning rate.Sometimes
}

// hasUserIdentity tells whether a user's function finds the client's key or policy. Calling it a second
// time may give another answer, or read the body.
func (r *compiledRule) hasUserIdentity() bool {
	return r.PolicyFor != nil || (r.key.Needs|r.address.Needs)&request.UserFunc != 0
}

// claim fills in what the request asks of the rule.
func (r *compiledRule) claim(req *http.Request, f request.Framework, c *core.Claim) error {
	c.DryRun, c.Adjustable, c.Provisional = r.DryRun, r.Cost != nil, r.Counts != nil
	if r.Cost != nil {
		c.Cost = r.Cost(req)
		c.Free = c.Cost == 0
	}
	err := r.identify(req, f, c)
	if c.Policy.IsAdaptive() {
		c.Route = routeHash(req, f)
	}
	return err
}

var routeSeed = maphash.MakeSeed()

// routeHash returns 0 if there is no route in sight.
func routeHash(r *http.Request, f request.Framework) uint64 {
	method, pattern, _ := request.RouteOf(r, f) // with an error there is no pattern
	if pattern == "" {
		return 0
	}
	return maphash.String(routeSeed, pattern) + 31*maphash.String(routeSeed, method)
}

// identify fills in the policy and the key of the request's client.
func (r *compiledRule) identify(req *http.Request, f request.Framework, c *core.Claim) (err error) {
	if c.Policy = r.Policy; r.PolicyFor != nil {
		if c.Policy, err = r.PolicyFor(req); err != nil {
			return err
		}
		r.usedCounts.add(c.Policy)
	}
	key, err := r.key.Read(req, f)
	if key != "" || err != nil {
		r.setKey(c, r.keepable(key, f))
		return err
	}
	addAddress(req, f)
	address, err := r.address.Read(req, f)
	c.Key = noKey + "@" + address
	return err
}

// noKey starts the key of a request that has no key of its own.
const noKey = "\x00"

// setKey gives the claim a client's own key, and the policy that the rule has for that client alone.
func (r *compiledRule) setKey(c *core.Claim, key string) {
	if c.Key = key; key != "" && key[0] == noKey[0] {
		c.Key = noKey + key // so that no client can use the count of a request without a key
	}
	if r.Overrides != nil {
		if policy, ok := r.Overrides[key]; ok {
			c.Policy = policy
		}
	}
}
