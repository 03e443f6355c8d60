package metrics

import (
	"runtime"
	"sync"
	"weak"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/core/backend"
)

// limiters is the limiters that have decided something. It holds them weakly, so that a limiter that the
// app discards is collected together with its store.
type limiters struct {
	// byID maps the ID of each core.Monitor to its *limiter.
	byID sync.Map

	collecting      sync.Mutex
	evicted, errors int64
}

type limiter struct {
	monitor weak.Pointer[core.Monitor]
	// counted is the store's condition when its counters were last added to the totals.
	counted backend.Stats
	// seen tells that counted is from a reading, and not from when the limiter was made.
	seen bool
}

func (ls *limiters) watch(m *core.Monitor) {
	if m == nil {
		return
	}
	if _, known := ls.byID.Load(m.ID()); known {
		return
	}
	if _, known := ls.byID.LoadOrStore(m.ID(), &limiter{monitor: weak.Make(m), counted: m.StatsAtStart()}); !known {
		runtime.AddCleanup(m, func(id uint64) { ls.byID.Delete(id) }, m.ID())
	}
}

// A Condition is the present state of all the limiters.
type Condition struct {
	// Stores adds up the stores, each one once. Its counters include the stores that are gone.
	Stores backend.Stats
	// BadRules has the name of each limiter, and tells whether its latest rules could not be loaded.
	BadRules map[string]bool
	// Adaptive has the state of each adaptive rule. DryRun is not set in its keys.
	Adaptive map[Labels]core.AdaptiveLimit
}

// Condition reads the present state.
func (ls *limiters) Condition() Condition {
	ls.collecting.Lock()
	defer ls.collecting.Unlock()
	c := Condition{BadRules: make(map[string]bool), Adaptive: make(map[Labels]core.AdaptiveLimit)}
	users := make(map[core.Store][]*limiter)
	for _, value := range ls.byID.Range {
		l := value.(*limiter)
		if m := l.monitor.Value(); m != nil {
			users[m.Store()] = append(users[m.Store()], l)
			c.addLimiter(m)
		}
	}
	for store, limiters := range users {
		stats := store.Stats()
		ls.addCounters(stats, limiters)
		c.Stores.Keys, c.Stores.Bytes = c.Stores.Keys+stats.Keys, c.Stores.Bytes+stats.Bytes
		c.Stores.Degraded = c.Stores.Degraded || stats.Degraded
	}
	c.Stores.Evicted, c.Stores.Errors = ls.evicted, ls.errors
	return c
}

func (c *Condition) addLimiter(m *core.Monitor) {
	name := validLabel(m.Name())
	c.BadRules[name] = c.BadRules[name] || m.ConfigError() != nil
	for _, limit := range m.AdaptiveLimits() {
		labels := Labels{Limiter: name, Rule: validLabel(limit.Rule)}
		sum := c.Adaptive[labels]
		c.Adaptive[labels] = core.AdaptiveLimit{Rule: labels.Rule, Limit: sum.Limit + limit.Limit, InFlight: sum.InFlight + limit.InFlight}
	}
}

// addCounters adds what one store has counted since any of its limiters last saw it.
func (ls *limiters) addCounters(now backend.Stats, users []*limiter) {
	before := now
	for _, l := range users {
		if l.seen { // a limiter that is new to us may have been made before the last reading
			before = l.counted
			break
		}
		before.Evicted, before.Errors = min(before.Evicted, l.counted.Evicted), min(before.Errors, l.counted.Errors)
	}
	ls.evicted, ls.errors = ls.evicted+now.Evicted-before.Evicted, ls.errors+now.Errors-before.Errors
	for _, l := range users {
		l.counted, l.seen = now, true
	}
}
