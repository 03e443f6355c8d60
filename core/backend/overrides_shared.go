package backend

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// refreshAge is the age at which a list is refreshed in the background, and the least time between two refreshes.
	refreshAge = time.Second
	// maxAge is the age at which a request waits for the refresh.
	maxAge = 2 * time.Second
)

// An OverrideServer keeps one list of overrides for all replicas.
type OverrideServer interface {
	// Exchange makes the change, unless that is nil, and returns what has changed since a version. The
	// version is empty the first time. Calls do not overlap. Exchange must limit its own waiting.
	Exchange(ctx context.Context, version string, change *Override, d time.Duration) (OverrideUpdate, error)
	// Down tells whether the server is known to be out of reach. It does not block.
	Down() bool
}

// An OverrideUpdate brings a replica's list up to date.
type OverrideUpdate struct {
	// Version names the state of the list. No other state has that name, even after the server loses its data.
	Version string
	// Complete tells that Changes is the whole list.
	Complete bool
	Changes  []*Override
	// Now is the time on the clock that the overrides end by.
	Now time.Time
}

// NewSharedOverrides returns a copy of the server's list, which is refreshed while it is used. A request
// waits at most timeout for that.
func NewSharedOverrides(clock func() time.Time, server OverrideServer, timeout time.Duration) *Overrides {
	o := NewOverrides(clock)
	o.shared = &sharedList{list: o, server: server, timeout: timeout, created: time.Now(), turn: make(chan struct{}, 1)}
	o.shared.loadedAt.Store(int64(-maxAge))
	o.active.Store(true)
	return o
}

// Refresh starts to refresh a shared list in the background, unless that was done less than a second ago.
func (o *Overrides) Refresh() {
	if o.shared != nil && !o.shared.server.Down() {
		o.shared.startRefresh()
	}
}

// Outdated tells whether changes that other replicas made over 2 s ago may be missing from the list.
func (o *Overrides) Outdated() bool { return o.shared != nil && o.shared.age() >= maxAge }

// A sharedList keeps a list up to date with its server.
type sharedList struct {
	list    *Overrides
	server  OverrideServer
	timeout time.Duration
	created time.Time
	// loadedAt is the time from created to the start of the last exchange that succeeded.
	loadedAt atomic.Int64

	// turn is held for an exchange, and guards version.
	turn    chan struct{}
	version string

	mu     sync.Mutex
	latest *refresh
}

type refresh struct {
	started time.Time
	// deadline is when requests stop waiting for it.
	deadline time.Time
	done     chan struct{}
	// These are guarded by the list's mu. ended is zero while the refresh runs.
	ended  time.Time
	failed bool
}

func (s *sharedList) age() time.Duration {
	return time.Since(s.created) - time.Duration(s.loadedAt.Load())
}

// awaitIfOld does not end with the request's context, or a blocked client could get past its block by hanging up.
func (s *sharedList) awaitIfOld() (wantsRefresh bool) {
	if age := s.age(); age < maxAge {
		return age >= refreshAge
	}
	if s.server.Down() {
		return false
	}
	r := s.startRefresh()
	if wait := time.Until(r.deadline); wait > 0 {
		select {
		case <-r.done:
		case <-time.After(wait):
		}
	}
	return false
}

// startRefresh returns the latest refresh if that is running or recent, and else a new one.
func (s *sharedList) startRefresh() *refresh {
	s.mu.Lock()
	defer s.mu.Unlock()
	last, now := s.latest, time.Now()
	if last != nil && (last.ended.IsZero() || now.Sub(last.started) < refreshAge) {
		return last
	}
	r := &refresh{started: now, deadline: now.Add(s.timeout), done: make(chan struct{})}
	if last != nil && last.failed && now.Sub(last.ended) < maxAge {
		r.deadline = now // it will probably fail too
	}
	s.latest = r
	go func() {
		defer close(r.done)
		err := s.exchange(context.Background(), nil, 0) // the server reports its own errors
		s.mu.Lock()
		defer s.mu.Unlock()
		r.ended, r.failed = time.Now(), err != nil
	}()
	return r
}

func (s *sharedList) exchange(ctx context.Context, change *Override, d time.Duration) error {
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	started := time.Since(s.created)
	update, err := s.server.Exchange(ctx, s.version, change, d)
	if err != nil {
		return err
	}
	s.list.apply(update)
	s.version = update.Version
	s.loadedAt.Store(int64(started))
	return nil
}

func (o *Overrides) apply(update OverrideUpdate) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.skew = update.Now.Sub(o.clock()); update.Complete {
		clear(o.byRule)
	}
	for _, change := range update.Changes {
		o.put(change)
	}
	o.pruneIfDue()
}
