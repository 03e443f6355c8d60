package guard

import (
	"errors"
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/core/backend"
)

// A record is what the operator's page shows of one rule's recent past.
type record struct {
	rates   *rates
	clients *mostRefused
}

// recordRefusals notes the client under each rule that refused the request, or would have.
func (res *Result) recordRefusals(claims []core.Claim) {
	s, v := res.set, &res.verdict
	if err := res.err; err == nil {
		for d := range v.Rules() {
			if !d.Allowed {
				s.recordRefusal(claimOn(claims, d.Rule))
			}
		}
	} else if errors.Is(err, core.ErrNoAccess) || errors.Is(err, core.ErrCostTooHigh) || errors.Is(err, core.ErrOverloaded) {
		s.recordRefusal(claimOn(claims, v.Rule))
	}
}

func (s *RuleSet) recordRefusal(claim core.Claim) {
	if claim.Key != "" { // there is no claim if the error is a user's function's own
		s.records[claim.Rule].clients.add(s.rules[claim.Rule], claim.Key, claim.Policy, time.Now())
	}
}

const (
	maxRefusedClients = 128
	// maxKeptKey is the longest key that is kept. A client with a longer one is listed, but cannot be looked up.
	maxKeptKey = 2048
	// keptMinutes is for how many minutes refusals are counted, the present one included.
	keptMinutes = 5
)

// mostRefused finds the clients that a rule refuses most, in bounded memory, by the algorithm of Misra and
// Gries. A client with over 1/129 of the refusals stays in the table. No count is ever too high.
type mostRefused struct {
	mu      sync.Mutex
	clients map[string]*refusedClient
	// minute is the time from start to the minute that is being counted.
	minute time.Duration
	start  time.Time
}

func newMostRefused() *mostRefused {
	return &mostRefused{clients: make(map[string]*refusedClient), start: time.Now()}
}

type refusedClient struct {
	// key is empty if it is too long to keep, and then label is set.
	key, label string
	// policy is the client's own at its last refusal.
	policy core.Policy
	last   time.Time
	// perMinute is newest first.
	perMinute [keptMinutes]int64
	// weight is the client's claim to a place in the table.
	weight int64
}

func (c *refusedClient) refusals() (n int64) {
	for _, inMinute := range c.perMinute {
		n += inMinute
	}
	return n
}

func (m *mostRefused) add(rule *compiledRule, key string, policy core.Policy, now time.Time) {
	id := key
	if len(key) > maxKeptKey {
		hash := backend.HashKey(key)
		id = string(hash[:])
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.advance(now)
	client := m.clients[id]
	if client == nil && len(m.clients) >= maxRefusedClients {
		maps.DeleteFunc(m.clients, func(_ string, c *refusedClient) bool { c.weight--; return c.weight <= 0 })
		return
	}
	if client == nil {
		id, client = strings.Clone(id), new(refusedClient) // a key may be a part of a much longer header
		if m.clients[id] = client; len(key) > maxKeptKey {
			client.label = strings.Clone(rule.label(key, false))
		} else {
			client.key = id
		}
	}
	client.policy, client.last = policy, now
	client.perMinute[0]++
	client.weight++
}

// advance forgets the refusals that are too old. It needs the lock.
func (m *mostRefused) advance(now time.Time) {
	minute := now.Sub(m.start).Truncate(time.Minute)
	passed := min(int((minute-m.minute)/time.Minute), keptMinutes)
	if passed <= 0 {
		return
	}
	m.minute = minute
	maps.DeleteFunc(m.clients, func(_ string, c *refusedClient) bool {
		copy(c.perMinute[passed:], c.perMinute[:])
		clear(c.perMinute[:passed])
		c.weight = min(c.weight, c.refusals())
		return c.weight <= 0
	})
}

func (m *mostRefused) all(now time.Time) (clients []refusedClient) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.advance(now)
	for _, client := range m.clients {
		clients = append(clients, *client)
	}
	return clients
}

// policyOf returns the policy at a client's last refusal, or the zero Policy if it is not in the table.
func (m *mostRefused) policyOf(key string, now time.Time) (policy core.Policy) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.advance(now); m.clients[key] != nil {
		policy = m.clients[key].policy
	}
	return policy
}
