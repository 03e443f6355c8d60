package core

import (
	"context"
	"hash/maphash"
	"time"

	"github.com/ratelimit/ratelimit/core/backend"
)

// MaxPause is the longest that [Pacer.Pause] stops a key.
const MaxPause = time.Hour

// A pause is a count of its own, so that every store can keep one. It is a sliding window of size 1, which
// a charge of 2 puts in debt for one period. A check with no cost is refused until the latest debt has ended.

// pauseID is part of the stored format on Redis.
const pauseID = "pause"

// anyPause is the limit that reads a pause. A store may shorten a wait to the period, so that is the longest.
var anyPause = pauseLimit(MaxPause)

func pauseLimit(d time.Duration) *backend.Limit {
	return &backend.Limit{
		Algorithm: backend.SlidingWindow, ID: pauseID, Hash: maphash.String(limitSeed, pauseID),
		Size: 1, Period: micros(d), Slice: micros(MaxPause),
	}
}

// pauseCheck returns a check that is refused while the key is paused.
func (p *Pacer) pauseCheck(key string) backend.Check {
	return backend.Check{Scope: p.group.scopes[0], Limit: anyPause, Key: key}
}

// Pause stops the key's calls for d, or for [MaxPause] if that is shorter, in every Pacer with the same
// store and name. It never shortens an earlier pause. It acts even if ctx has ended.
func (p *Pacer) Pause(ctx context.Context, key string, d time.Duration) error {
	if d <= 0 {
		return nil
	}
	debt := p.pauseCheck(key)
	debt.Limit, debt.Cost = pauseLimit(min(d, MaxPause)), 2
	return p.group.apply(ctx, backend.Settle, []backend.Check{debt})
}
