package redisstore_test

import (
	"context"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/core/redisstore"
	"github.com/ratelimit/ratelimit/internal/harness"
	"github.com/ratelimit/ratelimit/internal/redistest"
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

func group(t testing.TB, store core.Store, rules ...string) *core.Group {
	t.Helper()
	g, err := core.NewGroup(rules, core.WithStore(store, "api"))
	must(t, err)
	return g
}

// used returns a key's use on Redis, as a replica that has seen nothing of it finds it.
func used(t testing.TB, server *redistest.Server, p core.Policy, key string, options ...redisstore.Option) int {
	t.Helper()
	d, err := limiter(t, redisstore.New(server.Admin, append(options, patient)...), p).Peek(context.Background(), key)
	must(t, err)
	return d.Used
}

// awaitUse waits until Redis has that use of the key.
func awaitUse(t testing.TB, server *redistest.Server, p core.Policy, key string, want int, options ...redisstore.Option) {
	t.Helper()
	got := -1
	defer func() {
		t.Helper()
		equal(t, p.String()+": use on Redis", got, want)
	}()
	eventually(t, "Redis has the use", func() bool {
		got = used(t, server, p, key, options...)
		return got == want
	})
}

// awaitRecovery waits until the store decides on Redis again.
func awaitRecovery(t testing.TB, store core.Store) {
	t.Helper()
	eventually(t, "the breaker is closed", func() bool { return !store.Stats().Degraded })
}

// A fakeClock is a clock that only the test moves.
type fakeClock struct{ offset atomic.Int64 }

func (c *fakeClock) advance(d time.Duration) { c.offset.Add(int64(d)) }

func (c *fakeClock) option() redisstore.Option {
	return redisstore.WithClock(func() time.Time { return time.Unix(1_800_000_000, c.offset.Load()) })
}

// logRecords is a log that keeps the level and the message of each record.
type logRecords struct {
	slog.Handler
	mu    sync.Mutex
	lines []string
}

func (l *logRecords) option() redisstore.Option                { return redisstore.WithLogger(slog.New(l)) }
func (l *logRecords) Enabled(context.Context, slog.Level) bool { return true }

func (l *logRecords) Handle(_ context.Context, r slog.Record) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lines = append(l.lines, r.Level.String()+" "+r.Message)
	return nil
}

// atLeast waits for n records, and returns all.
func (l *logRecords) atLeast(t *testing.T, n int) (lines []string) {
	t.Helper()
	eventually(t, "the log has its records", func() bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		lines = slices.Clone(l.lines)
		return len(lines) >= n
	})
	return lines
}

// await waits until the log has one record that contains each text, and fails if it has others.
func (l *logRecords) await(t *testing.T, want ...string) {
	t.Helper()
	if got := l.atLeast(t, len(want)); !slices.EqualFunc(got, want, strings.Contains) {
		t.Errorf("the log is %q, want %q", got, want)
	}
}

// A load is callers that keep asking, each on its own keys.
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
