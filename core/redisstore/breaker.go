package redisstore

import (
	"context"
	"errors"
	"log/slog"
	"math"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/ratelimit/ratelimit/core/backend"
	"github.com/ratelimit/ratelimit/core/redisstore/internal/script"
)

const (
	failuresToStop = 3
	probePause     = 400 * time.Millisecond
)

// record notes how a call or its batch ended, under the lane's lock.
func (l *lane) record(err error, c *script.Call) {
	s := l.store
	if err == nil {
		if l.failures = 0; l.outage.Load() != nil {
			l.outage.Store(nil)
			l.announce(slog.LevelInfo, "ratelimit: Redis is back, and counts are shared again")
		}
		return
	}

	s.errors.Add(1)
	if s.cluster != nil {
		s.cluster.ReloadState(context.Background()) // in the background: a replica may have taken over
	}
	if l.failures++; l.failures == failuresToStop {
		cause := new(err)
		l.outage.Store(cause)
		l.probeLater(cause, s.probeName(c.Items[0].Name))
		l.announce(slog.LevelWarn, "ratelimit: Redis is out of reach, and decisions are degraded", slog.Any("error", err))
	}
}

// announce logs from a goroutine of its own, so that a slow log holds up no decision.
func (l *lane) announce(level slog.Level, message string, attrs ...slog.Attr) {
	if l.node != "" {
		attrs = append(attrs, slog.String("node", l.node))
	}
	go l.store.log().LogAttrs(context.Background(), level, message, attrs...)
}

// probeLimit makes a probe a real write through a real script, which a full or read-only Redis fails.
var probeLimit = backend.Limit{Algorithm: backend.FixedWindow, Size: math.MaxInt32, Period: 1e6}

// probeLater tries the node until this outage is over or the client is closed.
func (l *lane) probeLater(outage *error, name string) {
	time.AfterFunc(probePause, func() {
		if l.outage.Load() != outage {
			return
		}
		c := script.NewCall(backend.Take, []backend.Check{{Limit: &probeLimit, Cost: 1}}, []string{name})
		if err := l.enqueue(c, time.Now().Add(l.store.timeout)).wait(c); err != nil && !errors.Is(err, redis.ErrClosed) {
			l.probeLater(outage, name)
		}
	})
}
