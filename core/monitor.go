package core

import (
	"sync"
	"sync/atomic"

	"github.com/ratelimit/ratelimit/core/backend"
)

// A Monitor gives the present condition of one Limiter or Group, for metrics and status pages. Only its
// limiter keeps it alive, so a weak pointer to it tells whether the limiter is still in use.
type Monitor struct {
	id        uint64
	name      string
	store     Store
	atStart   backend.Stats
	configErr atomic.Pointer[error]

	mu       sync.Mutex
	adaptive map[string]*adaptiveRule
}

var lastMonitorID atomic.Uint64

func newMonitor(g *Group) *Monitor {
	m := &Monitor{id: lastMonitorID.Add(1), name: g.name, store: g.store}
	if g.observers != nil {
		m.atStart = g.store.Stats()
	}
	return m
}

// Monitor returns the monitor of the group. Groups from WithRules share it.
func (g *Group) Monitor() *Monitor { return g.monitor }

// ID returns a number that no other Monitor in the process has.
func (m *Monitor) ID() uint64 { return m.id }

// Name returns the name given to WithStore, or "".
func (m *Monitor) Name() string { return m.name }

// Store returns the store that keeps the limiter's counts.
func (m *Monitor) Store() Store { return m.store }

// StatsAtStart returns the condition of the store when a limiter with an observer was made.
func (m *Monitor) StatsAtStart() backend.Stats { return m.atStart }

// SetConfigError records why the latest rules could not be loaded, or with nil that they could.
func (m *Monitor) SetConfigError(err error) { m.configErr.Store(&err) }

// ConfigError returns what SetConfigError last recorded.
func (m *Monitor) ConfigError() error {
	if err := m.configErr.Load(); err != nil {
		return *err
	}
	return nil
}
