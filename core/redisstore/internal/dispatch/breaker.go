package dispatch

import (
	"errors"
	"sync"
	"time"
)

const (
	failuresToOpen = 3
	probePause     = 250 * time.Millisecond
)

// Outage returns the cause while the breaker is open, and otherwise nil. Callers should not wait for the
// server then.
func (q *Queue[C]) Outage() error {
	if cause := q.outage.Load(); cause != nil {
		return *cause
	}
	return nil
}

// Fail counts a failure that Send did not return, such as that of a caller who has stopped trying again.
func (q *Queue[C]) Fail(err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.recordFailure(err)
}

// recordFailure needs the lock.
func (q *Queue[C]) recordFailure(err error) {
	q.server.Failed(err)
	if q.failures++; q.failures >= failuresToOpen {
		q.openBreaker(err)
	}
}

// openBreaker releases the callers that have not been sent, and starts probing. It needs the lock.
func (q *Queue[C]) openBreaker(cause error) {
	opened := q.outage.CompareAndSwap(nil, &cause)
	q.releaseWaiting(len(q.waiting), cause)
	if opened {
		go func() {
			q.server.BreakerOpened(cause)
			q.probe(&cause)
		}()
	}
}

// probe tries the server until this outage is over. The next probe does not wait for one that is stuck.
func (q *Queue[C]) probe(outage *error) {
	if q.outage.Load() != outage {
		return
	}
	probeAgain := sync.OnceFunc(func() { time.AfterFunc(probePause, func() { q.probe(outage) }) })
	defer time.AfterFunc(q.maxWait/2, probeAgain).Stop()

	if err := q.server.Probe(); err == nil {
		q.closeBreaker(outage)
	} else if !errors.Is(err, ErrStop) {
		probeAgain()
	}
}

func (q *Queue[C]) closeBreaker(outage *error) {
	q.mu.Lock()
	closed := q.outage.CompareAndSwap(outage, nil)
	q.failures = 0
	q.mu.Unlock()
	if closed {
		q.server.BreakerClosed()
	}
}
