package redisstore

import (
	"reflect"
	"runtime"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/push"

	"github.com/ratelimit/ratelimit/core/redisstore/internal/script"
)

// Handing a call to a sender's goroutine wakes a thread each way, which takes as long as a round trip to a
// Redis nearby. So a lone caller sends its own call, where the socket's deadline is sure to end its wait.
// The client's hooks then run on the caller's goroutine, and are trusted to heed their context.

const (
	// A node is nearby if this many of its round trips fit in the timeout, so that opening a connection
	// does. Further away, it takes a goroutine that can outlast the deadline to finish opening one.
	nearbyTrips = 25
	// loanLife bounds how long a hook that is added to the client goes unseen by lone callers.
	loanLife = time.Second
)

// boundable tells that nothing in a client's options can outlast a context's deadline. A function of
// the user's might block, and so might a connection from another dialer, such as a tunnel's.
func boundable(o *redis.Options) bool {
	return hasStockDialer(o) && o.OnConnect == nil && o.Limiter == nil && o.OTelRecorder == nil && !hasOwnPushProcessor(o) &&
		o.CredentialsProvider == nil && o.CredentialsProviderContext == nil && o.StreamingCredentialsProvider == nil
}

// hasStockDialer goes by the function's name, since go-redis fills in a Dialer that was left out.
func hasStockDialer(o *redis.Options) bool {
	name := runtime.FuncForPC(reflect.ValueOf(o.Dialer).Pointer()).Name()
	return strings.HasPrefix(name, reflect.TypeFor[redis.Options]().PkgPath()+".") && strings.Contains(name, ".NewDialer.")
}

func hasOwnPushProcessor(o *redis.Options) bool {
	switch o.PushNotificationProcessor.(type) {
	case nil, *push.Processor, *push.VoidProcessor:
		return false
	}
	return true
}

// A loan is a lane's sender for lone callers. The lane's lock guards it.
type loan struct {
	sender *sender
	// lastDeadline is the deadline of a call that is made just as the loan ends.
	lastDeadline time.Time
	renewing     bool
}

// sendOrEnqueue returns the call's batch, which it has sent itself if the call is alone.
func (l *lane) sendOrEnqueue(c *script.Call, deadline time.Time) *batch {
	b, lent := l.board(c, deadline)
	if lent == nil {
		return b
	}
	err := lent.send(l, b)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.land(b, err) {
		close(b.done)
		l.dispatch()
	}
	return b
}

// board puts the call in a batch. If it returns a sender too, the batch is in flight and the caller's to send.
func (l *lane) board(c *script.Call, deadline time.Time) (*batch, *sender) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.store.direct == nil || !l.nearby || len(l.flying)+len(l.waiting) > 0 {
		return l.add(c, deadline), nil
	}
	if l.loan.sender == nil || deadline.After(l.loan.lastDeadline) {
		if !l.loan.renewing {
			l.loan.renewing = true
			go l.renewLoan()
		}
		return l.add(c, deadline), nil
	}
	b := newBatch(deadline)
	b.add(c)
	l.flying = append(l.flying, b)
	l.watch()
	return b, l.loan.sender
}

// renewLoan makes a view of the client, on its pool and with its hooks, that stops at a context's deadline.
// It needs a goroutine of its own, as WithTimeout can wait for another connection's handshake.
func (l *lane) renewLoan() {
	view := l.store.direct.WithTimeout(l.store.timeout)
	view.Options().ContextTimeoutEnabled = true // in a copy that only the view has
	l.mu.Lock()
	defer l.mu.Unlock()
	l.loan = loan{sender: &sender{client: view}, lastDeadline: time.Now().Add(loanLife + l.store.timeout)}
}
