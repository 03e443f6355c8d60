package redisstore

import (
	"reflect"
	"runtime"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/ratelimit/ratelimit/core/redisstore/internal/script"
)

// Handing a call to a sender wakes a thread each way, which takes as long as a round trip to a Redis
// nearby. So a lone caller sends its own call, where the socket's deadline is sure to end its wait.
// The client's hooks then run on the caller's goroutine, and are trusted to heed their context.

// boundable returns the client if nothing in its options can outlast a context's deadline, or else nil.
// A function of the user's might block, and so might a connection from another dialer, such as a tunnel's.
func boundable(client redis.UniversalClient) *redis.Client {
	single, ok := client.(*redis.Client)
	if !ok {
		return nil
	}
	o := single.Options()
	dialer := runtime.FuncForPC(reflect.ValueOf(o.Dialer).Pointer()).Name()
	if !strings.HasPrefix(dialer, reflect.TypeOf(*o).PkgPath()+".") || !strings.Contains(dialer, ".NewDialer.") ||
		o.OnConnect != nil || o.Limiter != nil ||
		o.CredentialsProvider != nil || o.CredentialsProviderContext != nil || o.StreamingCredentialsProvider != nil {
		return nil
	}
	return single
}

// bounded returns a view of the client, on its pool and with its hooks, that stops at a context's deadline.
func bounded(client *redis.Client, timeout time.Duration) *redis.Client {
	view := client.WithTimeout(timeout)
	view.Options().ContextTimeoutEnabled = true // in a copy that only the view has
	return view
}

// sendOrEnqueue returns the call's batch, which it has sent itself if the call is alone.
//
// Only a sender's goroutine calls a node that is not known to answer. It outlasts the deadline, and so can
// finish opening a connection over a slow link.
func (l *lane) sendOrEnqueue(c *script.Call, deadline time.Time) *batch {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.store.direct == nil || !l.answering || len(l.flying)+len(l.waiting) > 0 {
		return l.add(c, deadline)
	}
	if l.lent == nil { // it lasts until the next patrol, so a hook added to the client is soon seen
		l.lent = &sender{client: bounded(l.store.direct, l.store.timeout)}
	}
	b := newBatch(deadline)
	b.add(c)
	l.flying = append(l.flying, b)
	l.watch()
	if l.land(b, l.sendUnlocked(l.lent, b)) {
		close(b.done)
		l.dispatch()
	}
	return b
}

func (l *lane) sendUnlocked(s *sender, b *batch) error {
	l.mu.Unlock()
	defer l.mu.Lock()
	return s.send(l, b)
}
