package dispatch

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

const timeout = 250 * time.Millisecond

var errBroken = errors.New("broken")

// A call says how the server treats the batch that it is first in.
type call struct {
	takes time.Duration
	err   error
}

type fakeServer struct {
	probe func() error

	mu       sync.Mutex
	sizes    []int
	failures int
	events   []string
}

func (s *fakeServer) locked(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}

func (s *fakeServer) NewSender() func(*Batch[call]) error {
	s.locked(func() {})
	return func(b *Batch[call]) error {
		s.locked(func() { s.sizes = append(s.sizes, len(b.Calls)) })
		time.Sleep(b.Calls[0].takes)
		return b.Calls[0].err
	}
}

func (s *fakeServer) Probe() error        { return s.probe() }
func (s *fakeServer) Failed(error)        { s.locked(func() { s.failures++ }) }
func (s *fakeServer) BreakerOpened(error) { s.locked(func() { s.events = append(s.events, "opened") }) }
func (*fakeServer) ServesOthers() bool    { return false }
func (s *fakeServer) BreakerClosed()      { s.locked(func() { s.events = append(s.events, "closed") }) }

// inBubble runs a test in fake time. It fails if a goroutine of the queue is left once the queue is idle.
func inBubble(t *testing.T, maxInFlight int, test func(*testing.T, *Queue[call], *fakeServer)) {
	synctest.Test(t, func(t *testing.T) {
		server := &fakeServer{probe: func() error { return ErrStop }}
		test(t, New(server, timeout, maxInFlight), server)
		time.Sleep(2 * time.Minute)
	})
}

func expectEnd(t *testing.T, b *Batch[call], want error, after time.Duration) {
	t.Helper()
	if err := b.Wait(); !errors.Is(err, want) || time.Since(b.created) != after {
		t.Errorf("got %v after %v, want %v after %v", err, time.Since(b.created), want, after)
	}
}

func TestAFewCallsAreSentAtOnceAndMoreAreBatched(t *testing.T) {
	inBubble(t, 64, func(t *testing.T, q *Queue[call], server *fakeServer) {
		var batches []*Batch[call]
		for range 1000 {
			batches = append(batches, q.Submit(call{takes: time.Millisecond}, 1))
			synctest.Wait()
		}
		for _, b := range batches[:maxSizeInFlight] {
			expectEnd(t, b, nil, time.Millisecond)
		}
		expectEnd(t, batches[999], nil, 2*time.Millisecond)
		slices.Sort(server.sizes)
		if server.sizes[fewCalls-1] != 1 || server.sizes[fewCalls] == 1 || len(server.sizes) > 50 {
			t.Errorf("the batches had %v calls", server.sizes)
		}
	})
}

func TestCallsJoinABatchUntilItsSenderBegins(t *testing.T) {
	inBubble(t, 4, func(t *testing.T, q *Queue[call], server *fakeServer) {
		server.mu.Lock() // NewSender waits for it
		first, second := q.Submit(call{}, 1), q.Submit(call{}, 1)
		server.mu.Unlock()
		if _ = second.Wait(); first != second || !slices.Equal(server.sizes, []int{2}) {
			t.Errorf("the batches had %v calls", server.sizes)
		}
	})
}

func TestABatchHasABoundedSizeUnlessItIsOneCall(t *testing.T) {
	inBubble(t, 1, func(t *testing.T, q *Queue[call], server *fakeServer) {
		var last *Batch[call]
		for _, size := range []int{1, 200, 56, 1, 1000, 1} {
			last = q.Submit(call{takes: time.Millisecond}, size)
			synctest.Wait()
		}
		if _ = last.Wait(); !slices.Equal(server.sizes, []int{1, 2, 1, 1, 1}) {
			t.Errorf("the batches had %v calls", server.sizes)
		}
	})
}

func TestABacklogWaitsItsTurnUpToABound(t *testing.T) {
	inBubble(t, 1, func(t *testing.T, q *Queue[call], server *fakeServer) {
		var batches []*Batch[call]
		for range 20 {
			batches = append(batches, q.Submit(call{takes: 190 * time.Millisecond}, maxBatchSize))
		}
		expectEnd(t, batches[9], nil, 1900*time.Millisecond)
		expectEnd(t, batches[19], ErrBacklog, 2*time.Second+longestTick)
		expectEnd(t, batches[10], nil, 2090*time.Millisecond)
		if batches[11].Sent() || q.Outage() != nil || server.failures > 0 {
			t.Errorf("sent: %t; outage %v; %d failures", batches[11].Sent(), q.Outage(), server.failures)
		}
	})
}

func TestALastingOverloadStillUsesAllOfTheServersCapacity(t *testing.T) {
	inBubble(t, 1, func(t *testing.T, q *Queue[call], server *fakeServer) {
		var batches []*Batch[call]
		for range 400 { // for 20 s, at twice the server's capacity
			batches = append(batches, q.Submit(call{takes: 100 * time.Millisecond}, maxBatchSize))
			time.Sleep(50 * time.Millisecond)
		}
		answered := len(slices.DeleteFunc(batches, func(b *Batch[call]) bool { return b.Wait() != nil }))
		if answered < 200 || answered != len(server.sizes) || q.Outage() != nil {
			t.Errorf("%d batches were sent and %d answered; outage %v", len(server.sizes), answered, q.Outage())
		}
	})
}

func TestSilenceReleasesEveryCallerAndKeepsTheLateReply(t *testing.T) {
	inBubble(t, 1, func(t *testing.T, q *Queue[call], _ *fakeServer) {
		sent := q.Submit(call{takes: time.Second}, 1)
		synctest.Wait()
		waiting := q.Submit(call{}, 1)
		expectEnd(t, sent, ErrNoAnswer, timeout)
		expectEnd(t, waiting, ErrNoAnswer, timeout)
		if !sent.Sent() || waiting.Sent() || q.Outage() == nil {
			t.Errorf("sent: %t and %t; outage %v", sent.Sent(), waiting.Sent(), q.Outage())
		}
		replied := make(chan time.Duration, 2)
		for range 2 { // before the reply, and after it
			sent.AfterSend(func() { replied <- time.Since(sent.created) })
			if after := <-replied; after != time.Second {
				t.Errorf("the late reply came after %v", after)
			}
		}
	})
}

func TestADeadConnectionIsNoOutage(t *testing.T) {
	inBubble(t, 4, func(t *testing.T, q *Queue[call], _ *fakeServer) {
		dead := q.Submit(call{takes: time.Minute}, 1)
		synctest.Wait()
		for range 9 {
			expectEnd(t, q.Submit(call{takes: 100 * time.Millisecond}, 1), nil, 100*time.Millisecond)
		}
		expectEnd(t, dead, ErrNoAnswer, time.Second)
		if q.Outage() != nil {
			t.Error("the breaker is open")
		}
	})
}

func TestLateTicksCountForLittle(t *testing.T) {
	tick := timeout / ticksPerTimeout
	for elapsed, want := range map[time.Duration]time.Duration{
		tick: tick, 2 * tick: 2 * tick, 2*tick + 1: tick / lateTickFraction, time.Minute: tick / lateTickFraction,
	} {
		if got := countedTime(elapsed, tick, tick); got != want {
			t.Errorf("a tick that took %v counts for %v, want %v", elapsed, got, want)
		}
	}
}

func TestOnlyFailuresInARowOpenTheBreaker(t *testing.T) {
	inBubble(t, 1, func(t *testing.T, q *Queue[call], _ *fakeServer) {
		for i, err := range []error{errBroken, errBroken, nil, errBroken, ErrTryAgain, ErrTryAgain, errBroken, errBroken} {
			_ = q.Submit(call{err: err}, 1).Wait()
			if open := q.Outage() != nil; open != (i == 7) {
				t.Errorf("after call %d, the outage is %v", i, q.Outage())
			}
		}
	})
}

func TestProbesGoOnPastOneThatIsStuck(t *testing.T) {
	inBubble(t, 1, func(t *testing.T, q *Queue[call], server *fakeServer) {
		var probes atomic.Int64
		server.probe = func() error {
			switch probes.Add(1) {
			case 1:
				return errBroken
			case 2:
				time.Sleep(time.Minute)
			}
			return nil
		}
		for range failuresToOpen {
			q.Fail(errBroken)
		}
		time.Sleep(time.Second + 2*probePause + time.Millisecond)
		if q.Outage() != nil {
			t.Error("the breaker is still open")
		}
		time.Sleep(time.Minute)
		server.locked(func() {
			if probes.Load() != 3 || !slices.Equal(server.events, []string{"opened", "closed"}) {
				t.Errorf("%d probes, and the events %v", probes.Load(), server.events)
			}
		})
	})
}
