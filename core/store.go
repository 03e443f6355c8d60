package core

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/ratelimit/ratelimit/core/backend"
	"github.com/ratelimit/ratelimit/core/internal/memory"
)

// A Store keeps counts. It is a [Memory], a store from core/redisstore, or your own. core/backend
// has the contract.
type Store = backend.Store

const (
	defaultMaxBytes = 64 << 20
	minMaxBytes     = 4 << 10
)

// Memory is the Store that keeps counts in this process. It grows on demand up to a budget, and
// shrinks again as keys recover.
//
// At the budget it first drops recovered keys, and then merges the older slices of sliding windows and
// logs, which never admits more. Only then does it evict keys, from the rule that is filling the store:
// first those that have used least of their quota, then exhausted ones, then bans. It never evicts a
// held permit.
//
// Keys are held as seeded 64-bit hashes. With a million keys held, the odds that a new one shares
// another's count are 1 in 18 trillion, and a client cannot choose keys that raise them.
type Memory struct {
	store     *memory.Store
	now       func() time.Time
	overrides backend.OverrideLists
}

// A MemoryOption configures [NewMemory].
type MemoryOption func(*memoryConfig)

type memoryConfig struct {
	maxBytes int
	now      func() time.Time
	logger   *slog.Logger
}

// WithMaxBytes sets the budget, which is 64 MiB by default. It panics if n is under 4 KiB.
func WithMaxBytes(n int) MemoryOption {
	if n < minMaxBytes {
		panic(fmt.Sprintf("ratelimit: WithMaxBytes(%d) is too small; the budget is in bytes, and at least %d", n, minMaxBytes))
	}
	return func(c *memoryConfig) { c.maxBytes = n }
}

// WithClock replaces the system's clock. The function must be safe for concurrent use. Waiting still
// uses timers; testing/synctest fakes both without this option.
func WithClock(now func() time.Time) MemoryOption { return func(c *memoryConfig) { c.now = now } }

// WithLogger sets where evictions are reported, in place of slog's default.
func WithLogger(logger *slog.Logger) MemoryOption { return func(c *memoryConfig) { c.logger = logger } }

// NewMemory returns an empty store. Pass it to [WithStore] to share it, or to choose its size.
func NewMemory(options ...MemoryOption) *Memory {
	config := memoryConfig{maxBytes: defaultMaxBytes}
	for _, option := range options {
		option(&config)
	}
	return &Memory{store: memory.New(int64(config.maxBytes), config.now, config.logger), now: config.now}
}

// Apply implements [Store]. It never fails.
func (m *Memory) Apply(_ context.Context, op backend.Op, checks []backend.Check) error {
	m.store.Apply(op, checks)
	return nil
}

// Stats implements [Store].
func (m *Memory) Stats() backend.Stats { return m.store.Stats() }

// Overrides implements [Store]. They are outside the budget, and are never evicted.
func (m *Memory) Overrides(name string) *backend.Overrides {
	return m.overrides.Get(name, func() *backend.Overrides { return backend.NewOverrides(m.now) })
}
