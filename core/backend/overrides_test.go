package backend_test

import (
	"context"
	"errors"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ratelimit/ratelimit/core/backend"
)

func block(key string) *backend.Override {
	return &backend.Override{Rule: "rule", Key: backend.HashKey(key), Policy: "no-access"}
}

func TestOverridesEndAndAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		list := backend.NewOverrides(nil)
		if list.Active() {
			t.Error("an empty list is active")
		}
		for i := range backend.MaxOverrides {
			if err := list.Change(t.Context(), block(strconv.Itoa(i)), time.Minute); err != nil {
				t.Fatal(err)
			}
		}
		if err := list.Change(t.Context(), block("one more"), time.Hour); !errors.Is(err, backend.ErrTooManyOverrides) {
			t.Errorf("one too many: got %v", err)
		}
		if err := list.Change(t.Context(), block("7"), time.Hour); err != nil {
			t.Errorf("replacing one in a full list: %v", err)
		}
		time.Sleep(time.Minute)
		if list.Find("rule", "6") != nil || list.Find("rule", "7") == nil || list.Find("other", "7") != nil || len(list.All()) != 1 {
			t.Error("after a minute, only the override of 7 should be in force")
		}
		if err := list.Change(t.Context(), block("one more"), time.Hour); err != nil {
			t.Errorf("overrides that have ended take room: %v", err)
		}
		time.Sleep(time.Hour)
		if list.Prepare(); list.Active() {
			t.Error("the list is active after its last override has ended")
		}
	})
}

// A slowServer has one override, for the key "blocked". Its clock is an hour behind.
type slowServer struct {
	calls, delay  atomic.Int64
	down, failing atomic.Bool
}

func (s *slowServer) Down() bool { return s.down.Load() }

func (s *slowServer) Exchange(context.Context, string, *backend.Override, time.Duration) (backend.OverrideUpdate, error) {
	s.calls.Add(1)
	if time.Sleep(time.Duration(s.delay.Load())); s.failing.Load() {
		return backend.OverrideUpdate{}, errors.New("no answer")
	}
	now, override := time.Now().Add(-time.Hour), block("blocked")
	override.End = now.Add(time.Minute)
	return backend.OverrideUpdate{Version: "1", Complete: true, Changes: []*backend.Override{override}, Now: now}, nil
}

func TestWhenARequestWaitsForTheList(t *testing.T) {
	const roundTrip, timeout, hang = 5 * time.Millisecond, 250 * time.Millisecond, 1250 * time.Millisecond
	synctest.Test(t, func(t *testing.T) {
		server := new(slowServer)
		server.delay.Store(int64(roundTrip))
		list := backend.NewSharedOverrides(nil, server, timeout)
		// use makes a request every 10 ms for d.
		use := func(what string, d, wantWait time.Duration, wantCalls int64) {
			t.Helper()
			var waited time.Duration
			for end := time.Now().Add(d); time.Now().Before(end); time.Sleep(10 * time.Millisecond) {
				start := time.Now()
				if list.Prepare() {
					list.Refresh()
				}
				if waited += time.Since(start); list.Find("rule", "blocked") == nil {
					t.Fatalf("%s: the block is missing", what)
				}
			}
			if calls := server.calls.Swap(0); waited != wantWait || calls != wantCalls {
				t.Errorf("%s: waited %v and made %d calls, want %v and %d", what, waited, calls, wantWait, wantCalls)
			}
		}
		use("a new replica", 500*time.Millisecond, roundTrip, 1)
		use("steady use", 10*time.Second, 0, 10)
		time.Sleep(time.Hour)
		use("after idle time", 500*time.Millisecond, roundTrip, 1)

		time.Sleep(3 * time.Second)
		server.delay.Store(int64(hang))
		server.failing.Store(true)
		use("a server that hangs", 5*time.Second, timeout, 4)
		time.Sleep(3 * time.Second)
		server.down.Store(true)
		if use("a server that is down", 5*time.Second, 0, 0); !list.Outdated() {
			t.Error("the list is not said to be outdated")
		}
		time.Sleep(time.Minute)
		if list.Find("rule", "blocked") != nil {
			t.Error("the block did not end during the outage")
		}
	})
}
