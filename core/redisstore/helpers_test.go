package redisstore_test

import (
	"context"
	"log/slog"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/core/redisstore"
	"github.com/ratelimit/ratelimit/internal/harness"
)

var (
	must       = harness.Must
	eventually = harness.Eventually
)

func limiter(t testing.TB, store core.Store, p core.Policy) *core.Limiter {
	t.Helper()
	lim, err := core.New(p, core.WithStore(store, "api"))
	must(t, err)
	return lim
}

func allow(t testing.TB, lim *core.Limiter, key string) core.Decision {
	t.Helper()
	d, err := lim.Allow(context.Background(), key)
	must(t, err)
	return d
}

func burst(t testing.TB, lim *core.Limiter, key string, n int) (admitted int) {
	t.Helper()
	for range n {
		if allow(t, lim, key).Allowed {
			admitted++
		}
	}
	return admitted
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	if t.Helper(); got != want {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

// levels is a log that keeps only the level of each record.
type levels struct {
	slog.Handler
	mu   sync.Mutex
	seen []string
}

func (l *levels) option() redisstore.Option                { return redisstore.WithLogger(slog.New(l)) }
func (l *levels) Enabled(context.Context, slog.Level) bool { return true }

func (l *levels) Handle(_ context.Context, r slog.Record) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.seen = append(l.seen, r.Level.String())
	return nil
}

func (l *levels) await(t *testing.T, want ...string) {
	t.Helper()
	var got []string
	eventually(t, "the log has its records", func() bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		got = slices.Clone(l.seen)
		return len(got) >= len(want)
	})
	if !slices.Equal(got, want) {
		t.Errorf("the log is %v, want %v", got, want)
	}
}

// A load is callers who each keep asking on keys of their own.
type load struct {
	shared, degraded atomic.Int64
	stop             func()
}

const loadCallers, loadKeys = 8, 64

var roomy = core.FixedWindow(1e9, time.Hour)

// startLoad fails the test if a decision fails or refuses, or takes as long as the client would wait.
func startLoad(t *testing.T, store core.Store) *load {
	lim, l := limiter(t, store, roomy), new(load)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	var callers sync.WaitGroup
	for caller := range loadCallers {
		callers.Go(func() {
			for i := caller; ctx.Err() == nil; i += loadCallers {
				start := time.Now()
				d, err := lim.Allow(ctx, strconv.Itoa(i%loadKeys))
				if took := time.Since(start); err != nil || !d.Allowed || took > 3*time.Second {
					t.Errorf("got %+v, %v after %v", d, err, took)
					return
				}
				if d.Degraded {
					l.degraded.Add(1)
				} else {
					l.shared.Add(1)
				}
				time.Sleep(200 * time.Microsecond)
			}
		})
	}
	l.stop = func() { cancel(); callers.Wait() }
	t.Cleanup(l.stop)
	l.awaitMore(t, &l.shared)
	return l
}

func (l *load) awaitMore(t *testing.T, decisions *atomic.Int64) {
	t.Helper()
	before := decisions.Load()
	eventually(t, "the load has more decisions of that kind", func() bool { return decisions.Load() > before+200 })
}

// awaitHealth waits until a stretch of the load has been decided on Redis alone.
func (l *load) awaitHealth(t *testing.T) {
	t.Helper()
	eventually(t, "no decision is degraded", func() bool {
		before := l.degraded.Load()
		l.awaitMore(t, &l.shared)
		return l.degraded.Load() == before
	})
}

// counted returns the units of the load's keys on Redis.
func counted(t *testing.T, store core.Store) (units int64) {
	lim := limiter(t, store, roomy)
	for i := range loadKeys {
		d, err := lim.Peek(t.Context(), strconv.Itoa(i))
		must(t, err)
		equal(t, "degraded", d.Degraded, false)
		units += int64(d.Limit - d.Remaining)
	}
	return units
}
