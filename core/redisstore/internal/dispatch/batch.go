package dispatch

import "time"

// A Batch is the calls that share one round trip.
type Batch[C any] struct {
	Calls []C

	queue   *Queue[C]
	created time.Time
	done    chan struct{}
	first   [1]C // saves a single call an allocation

	// The queue's lock guards the rest.
	sentAt  time.Time
	size    int
	silence stopwatch
	// overdue tells that the batch has waited long enough for more calls.
	overdue bool
	// overtaken tells that a batch that was sent later has been answered.
	overtaken bool
	// joinable tells that calls may join the batch until its sender begins.
	joinable       bool
	sent, finished bool
	// err is why the callers were released before Send returned.
	err       error
	afterSend []func()
}

func (q *Queue[C]) newBatch() *Batch[C] {
	b := &Batch[C]{queue: q, created: time.Now(), done: make(chan struct{})}
	b.Calls = b.first[:0]
	return b
}

func (b *Batch[C]) add(call C, size int) { b.Calls, b.size = append(b.Calls, call), b.size+size }

// Wait returns nil when the batch has been sent and the sender has returned. It returns an error if it
// stops waiting before that.
func (b *Batch[C]) Wait() error {
	<-b.done
	return b.err
}

// Sent tells, after Wait has returned an error, whether a sender has the batch. Its calls may then still
// run, and must not be read until AfterSend says so. Otherwise they will never be sent.
func (b *Batch[C]) Sent() bool { return b.sent }

// AfterSend calls f once the sender has returned, which may have happened already. It is for a batch that
// was Sent, after Wait has returned an error.
func (b *Batch[C]) AfterSend(f func()) {
	b.queue.mu.Lock()
	finished := b.finished
	if !finished {
		b.afterSend = append(b.afterSend, f)
	}
	b.queue.mu.Unlock()
	if finished {
		f()
	}
}

// Heard is for a sender that has had a reply and needs another round trip. It tells whether the batch's
// callers are still waiting.
func (b *Batch[C]) Heard() bool {
	q := b.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	if b.err == nil {
		b.silence = startStopwatch()
		q.silence = b.silence
	}
	return b.err == nil
}
