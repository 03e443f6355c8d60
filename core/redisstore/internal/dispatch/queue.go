// Package dispatch sends calls to one server. It batches them under load, releases their callers if the
// server is silent, and has a circuit breaker. It knows nothing of the calls or of the protocol.
package dispatch

import (
	"errors"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

var (
	// ErrNoAnswer means that the server, or one connection to it, was silent for too long.
	ErrNoAnswer = errors.New("no answer from the server in time")
	// ErrBacklog means that this process had too much to do. The server has not failed.
	ErrBacklog = errors.New("too many calls are waiting in this process")
	// ErrTryAgain is what Send returns if the server did nothing, for a reason that may soon pass. It counts
	// neither as an answer nor as a failure.
	ErrTryAgain = errors.New("try again")
	// ErrStop is what Probe returns if the server can never answer again.
	ErrStop = errors.New("stop probing")
)

const (
	// maxBatchSize bounds the size of a batch of several calls, and so the time for which it holds the server.
	maxBatchSize = 256
	// maxSizeInFlight bounds the work that the server has at once. It takes turns between connections, so with
	// much more it would finish no batch for a long time, and that would look like silence.
	maxSizeInFlight = 3 * maxBatchSize
	// A call is sent at once while fewer than fewCalls are in flight. After that, a batch is sent when it
	// has a quarter as many calls as are in flight, or a quarter of the greatest size.
	fewCalls      = 16
	batchFraction = 4
)

// A Server is what a Queue sends to. Its methods are called from several goroutines at once.
type Server[C any] interface {
	// NewSender returns a function that sends a batch and waits for the reply. One goroutine uses it. It
	// returns nil if the server answered, and may block for any length of time.
	NewSender() func(*Batch[C]) error
	// Probe returns nil if the breaker may close.
	Probe() error

	// ServesOthers tells whether, since it was last asked, connections have been waited for while the server
	// answered their other users. The server is then not silent. It must not block or call the Queue.
	ServesOthers() bool

	// Failed reports each failure. It must not block or call the Queue.
	Failed(err error)
	// BreakerOpened is called before the first Probe, and BreakerClosed after the last.
	BreakerOpened(cause error)
	BreakerClosed()
}

// A Queue holds the calls for one server. It has goroutines only while it is in use.
//
// Callers never send their own calls. A client library may block past any deadline, and a reply that comes
// late is still of use.
type Queue[C any] struct {
	server      Server[C]
	timeout     time.Duration
	maxWait     time.Duration
	maxInFlight int

	// outage is the cause, while the breaker is open.
	outage atomic.Pointer[error]

	mu                          sync.Mutex
	waiting                     []*Batch[C]
	inFlight                    []*Batch[C]
	callsInFlight, sizeInFlight int
	// starting is the last batch in flight, if its sender has not begun. More calls can still join it.
	starting    *Batch[C]
	idleSenders []chan *Batch[C]
	// shortOfCPU tells that the watchdog's last tick was late. Letting other goroutines go first would take long.
	shortOfCPU bool
	watching   bool
	// silence is for how long calls have been in flight with no answer to any.
	silence  stopwatch
	failures int // in a row
}

// New returns a Queue that allows the server to be silent for timeout, and has at most maxInFlight batches
// in flight. While the server answers, a call waits to be sent for up to 2 s, or twice the timeout if that is longer.
func New[C any](server Server[C], timeout time.Duration, maxInFlight int) *Queue[C] {
	return &Queue[C]{server: server, timeout: timeout, maxWait: max(2*time.Second, 2*timeout), maxInFlight: maxInFlight}
}

// Submit queues a call of that size, and returns its batch. It does so even if the breaker is open.
func (q *Queue[C]) Submit(call C, size int) *Batch[C] {
	q.mu.Lock()
	defer q.mu.Unlock()
	if b := q.starting; b != nil && b.size+size <= maxBatchSize && len(q.waiting) == 0 {
		b.add(call, size)
		q.callsInFlight, q.sizeInFlight = q.callsInFlight+1, q.sizeInFlight+size
		return b
	}
	if last := len(q.waiting) - 1; last < 0 || q.waiting[last].size+size > maxBatchSize {
		q.waiting = append(q.waiting, q.newBatch())
	}
	b := q.waiting[len(q.waiting)-1]
	b.add(call, size)
	q.startDue()
	if !q.watching {
		q.watching = true
		go q.watch()
	}
	return b
}

// takeDue marks the first waiting batch as in flight and returns it, if it is due. It needs the lock.
func (q *Queue[C]) takeDue() *Batch[C] {
	if len(q.waiting) == 0 || len(q.inFlight) >= q.maxInFlight || q.sizeInFlight >= maxSizeInFlight {
		return nil
	}
	b := q.waiting[0]
	largeEnough := batchFraction*len(b.Calls) >= q.callsInFlight || batchFraction*b.size >= maxBatchSize
	if q.callsInFlight >= fewCalls && !largeEnough && !b.overdue && len(q.waiting) == 1 {
		return nil
	}
	b.silence = startStopwatch()
	b.sent, b.sentAt = true, b.silence.countedUntil
	if len(q.inFlight) == 0 {
		q.silence = b.silence
	}
	q.waiting, q.inFlight = slices.Delete(q.waiting, 0, 1), append(q.inFlight, b)
	q.callsInFlight, q.sizeInFlight = q.callsInFlight+len(b.Calls), q.sizeInFlight+b.size
	if b.joinable = batchFraction*b.size < maxBatchSize && !q.shortOfCPU; b.joinable {
		q.starting = b
	}
	return b
}

// startDue gives each batch that is due to a sender. It needs the lock.
func (q *Queue[C]) startDue() {
	for b := q.takeDue(); b != nil; b = q.takeDue() {
		if last := len(q.idleSenders) - 1; last >= 0 {
			q.idleSenders[last] <- b
			q.idleSenders = q.idleSenders[:last]
		} else {
			go q.sendLoop(b)
		}
	}
}

func (q *Queue[C]) sendLoop(b *Batch[C]) {
	send, work := q.server.NewSender(), make(chan *Batch[C], 1)
	for ; b != nil; b = <-work {
		if b.joinable {
			runtime.Gosched() // callers that are ready to run go first, and share this round trip
			q.mu.Lock()
			q.seal(b)
			q.mu.Unlock()
		}
		if err := send(b); !q.complete(b, err, work) {
			for _, f := range b.afterSend {
				f()
			}
			return
		}
		close(b.done)
	}
}

// seal stops more calls from joining a batch. It needs the lock.
func (q *Queue[C]) seal(b *Batch[C]) {
	if q.starting == b {
		q.starting = nil
	}
}

// complete records how a batch ended, and makes its sender idle. It returns false, and does neither, if the
// batch's callers have been released.
func (q *Queue[C]) complete(b *Batch[C], err error, sender chan *Batch[C]) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	b.finished = true
	if b.err == nil && err != nil && time.Since(b.sentAt) > q.maxWait+q.timeout {
		// The watchdog would have released the batch by now, so this process was paused. The client's own
		// deadline has then passed, whatever the server did.
		q.release(b, ErrBacklog)
		q.startDue()
	}
	if err == nil { // a late answer is an answer too
		q.silence = startStopwatch()
	}
	if b.err != nil {
		return false
	}
	earlier := q.removeFromFlight(b)
	if err == nil {
		q.failures = 0
		for _, other := range earlier {
			other.overtaken = true
		}
	} else if !errors.Is(err, ErrTryAgain) {
		q.recordFailure(err)
	}
	q.idleSenders = append(q.idleSenders, sender)
	q.startDue()
	return true
}

// removeFromFlight returns the batches in flight that were sent before b. It needs the lock.
func (q *Queue[C]) removeFromFlight(b *Batch[C]) (earlier []*Batch[C]) {
	i := slices.Index(q.inFlight, b)
	q.inFlight = slices.Delete(q.inFlight, i, i+1)
	q.callsInFlight, q.sizeInFlight = q.callsInFlight-len(b.Calls), q.sizeInFlight-b.size
	return q.inFlight[:i]
}

// release ends the wait of a batch's callers with an error. It needs the lock, and leaves q.waiting alone.
func (q *Queue[C]) release(b *Batch[C], err error) {
	if b.sent {
		q.seal(b)
		q.removeFromFlight(b)
	}
	b.err = err
	close(b.done)
}

// releaseWaiting releases the first n waiting batches. It needs the lock.
func (q *Queue[C]) releaseWaiting(n int, err error) {
	for _, b := range q.waiting[:n] {
		q.release(b, err)
	}
	q.waiting = slices.Delete(q.waiting, 0, n)
}
