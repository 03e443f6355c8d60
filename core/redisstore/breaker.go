package redisstore

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/ratelimit/ratelimit/core/backend"
)

const (
	failuresToStop = 3
	probePause     = 400 * time.Millisecond
)

// record notes how a batch ended, under the lane's lock. It returns what to log once that is released.
func (l *lane) record(err error, name string) (report func()) {
	s := l.store
	if err == nil {
		if l.failures = 0; l.outage.Load() == nil {
			return nil
		}
		l.outage.Store(nil)
		return func() { s.log().Info("ratelimit: Redis is back, and counts are shared again", "node", l.node) }
	}

	s.errors.Add(1)
	if s.cluster != nil {
		s.cluster.ReloadState(context.Background()) // in the background: a replica may have taken over
	}
	if l.failures++; l.failures != failuresToStop {
		return nil
	}
	cause := err
	l.outage.Store(&cause)
	l.probeLater(&cause, s.probeName(name))
	return func() {
		s.log().Warn("ratelimit: Redis is out of reach, and decisions are degraded", "node", l.node, "error", err)
	}
}

// probeLimit makes a probe a real write through a real script, which a full or read-only Redis fails.
var probeLimit = backend.Limit{Algorithm: backend.FixedWindow, Size: math.MaxInt32, Period: 1e6}

// probeLater tries the node until this outage is over or the client is closed.
func (l *lane) probeLater(outage *error, name string) {
	time.AfterFunc(probePause, func() {
		if l.outage.Load() != outage {
			return
		}
		c := newCall(backend.Take, []backend.Check{{Limit: &probeLimit, Cost: 1}}, []string{name})
		if err := l.enqueue(c, time.Now().Add(l.store.timeout)).wait(c); err != nil && !errors.Is(err, redis.ErrClosed) {
			l.probeLater(outage, name)
		}
	})
}
