package waiting

import (
	"context"
	"slices"
	"sort"
	"time"

	"github.com/ratelimit/ratelimit/core/backend"
	"github.com/ratelimit/ratelimit/core/internal/algo"
)

// A turnQueue is the turns that this process has reserved in the queue of one bucket. They belong to
// the line and not to a waiter: the first waiter always takes the first turn. So when a waiter leaves,
// those behind it move up, and the last turn becomes spare. A store can take back only the last turn
// that it gave out. A spare turn that it cannot take back is kept for the next caller in this process.
type turnQueue struct {
	turns []turn // the earliest first
	// spare is the units in turns that no waiter needs.
	spare int64
	// returning is set while one goroutine gives spare turns back.
	returning bool
	// lastWasReturned tells that a turn has been given back, and none has been reserved since.
	lastWasReturned bool
	expiry          *time.Timer
}

// A turn is one reservation. Its last unit may pass at due.
type turn struct {
	check backend.Check
	due   time.Time
	// units is the part of the check's cost that no waiter has taken yet.
	units int64
}

// insert adds a turn, and returns how many are later. Callers who were answered together arrive in any order.
func (q *turnQueue) insert(t turn) (later int) {
	i := len(q.turns)
	for i > 0 && q.turns[i-1].due.After(t.due) {
		i--
	}
	q.turns = slices.Insert(q.turns, i, t)
	return len(q.turns) - 1 - i
}

// dueOf returns when the first so many units have all had their turn.
func (q *turnQueue) dueOf(units int64) time.Time {
	for i := 0; ; i++ {
		t := &q.turns[i]
		if units -= t.units; units <= 0 {
			return t.dueWithout(-units)
		}
	}
}

// dueWithout returns when the turn would be due without that many of its last units.
func (t *turn) dueWithout(units int64) time.Time {
	return t.due.Add(-time.Duration(algo.DrainTime(t.check.Limit, units)) * time.Microsecond)
}

// firstSpareDue returns when the first so many spare units have all had their turn.
func (q *turnQueue) firstSpareDue(units int64) time.Time {
	later := q.spare - units
	for i := len(q.turns) - 1; ; i-- {
		if t := &q.turns[i]; later < t.units {
			return t.dueWithout(later)
		}
		later -= q.turns[i].units
	}
}

// take removes the first so many units, and returns the Result of the last turn that they use up.
func (q *turnQueue) take(units int64) (used backend.Result) {
	for len(q.turns) > 0 && q.turns[0].units <= units {
		used, units = q.turns[0].check.Result, units-q.turns[0].units
		q.turns[0] = turn{}
		q.turns = q.turns[1:]
	}
	if units > 0 {
		q.turns[0].units -= units
	}
	return used
}

// dropMissed drops up to so many spare units whose time has passed. A late turn would be too close to the next one.
func (q *turnQueue) dropMissed(now time.Time, most int64) {
	for most > 0 && len(q.turns) > 0 {
		t := &q.turns[0]
		ahead := sort.Search(int(t.units), func(later int) bool { return t.dueWithout(int64(later)).Before(now) })
		missed := min(t.units-int64(ahead), most)
		if missed == 0 {
			return
		}
		q.take(missed)
		q.spare, most = q.spare-missed, most-missed
	}
}

// dropMissedIfIdle is dropMissed for a line with no waiters, where every unit is spare.
func (l *line) dropMissedIfIdle(now time.Time) {
	if l.waiters.Len() == 0 {
		l.dropMissed(now, l.spare)
	}
}

// closeWhenIdle closes a line that has no waiters: now, or when its last spare turn has passed.
func (l *line) closeWhenIdle() {
	if l.expiry != nil {
		l.expiry.Stop()
		l.expiry = nil
	}
	l.dropMissedIfIdle(time.Now())
	switch {
	case l.waiters.Len() > 0 || l.returning:
	case len(l.turns) == 0:
		l.close()
	default:
		l.expiry = time.AfterFunc(time.Until(l.turns[len(l.turns)-1].due)+time.Microsecond, func() {
			l.shard.Lock()
			defer l.shard.Unlock()
			l.closeWhenIdle()
		})
	}
}

// A Reservation is a caller's place among those who wait for their turn in a queue.
type Reservation struct {
	*Waiter
	cost int64
}

// Reserve adds the turn that the store has just given to c, and puts the caller in line.
func Reserve(store backend.Store, c *backend.Check) *Reservation {
	id, now := idOf(store, c, true), time.Now()
	s := lockShard(id)
	defer s.Unlock()
	l := s.open(id)
	l.dropMissedIfIdle(now)
	l.lastWasReturned = false
	later := l.insert(turn{*c, now.Add(time.Duration(c.Delay) * time.Microsecond), c.Cost})

	w := newWaiter(l)
	w.place = l.waiters.PushBack(w)
	for ; later > 0 && w.place.Prev() != nil; later-- {
		l.waiters.MoveBefore(w.place, w.place.Prev())
	}
	return &Reservation{w, c.Cost}
}

// ReserveSpare puts the caller in line for turns that others have abandoned. It returns nil if there are
// too few of them within the WaitBudget of c.
func ReserveSpare(store backend.Store, c *backend.Check) *Reservation {
	if None() {
		return nil
	}
	id, now := idOf(store, c, true), time.Now()
	s := lockShard(id)
	defer s.Unlock()
	l := s.find(id)
	if l == nil {
		return nil
	}
	if l.dropMissedIfIdle(now); l.spare < c.Cost || l.firstSpareDue(c.Cost).Sub(now).Microseconds() > c.WaitBudget {
		return nil
	}
	l.spare -= c.Cost
	w := newWaiter(l)
	w.place = l.waiters.PushBack(w)
	return &Reservation{w, c.Cost}
}

// Await waits for the caller's turn, and returns the Result that the store gave for that turn. After
// an error the caller must call Abandon.
func (r *Reservation) Await(ctx context.Context) (backend.Result, error) {
	for {
		result, wait := r.takeTurn()
		if wait <= 0 {
			return result, nil
		}
		if err := r.Sleep(ctx, wait); err != nil {
			return backend.Result{}, err
		}
	}
}

// takeTurn takes the caller's turn if it has come, or else returns how long to wait.
func (r *Reservation) takeTurn() (result backend.Result, wait time.Duration) {
	l := r.line
	l.shard.Lock()
	defer l.shard.Unlock()
	if !r.isFirst() {
		return result, Forever
	}
	if wait = time.Until(l.dueOf(r.cost)); wait <= 0 {
		result = l.take(r.cost)
		r.remove()
	}
	return result, wait
}

func (r *Reservation) remove() {
	l, first := r.line, r.isFirst()
	if l.waiters.Remove(r.place); first {
		l.wake(1)
	}
	l.closeWhenIdle()
}

// Abandon takes the caller out of line. giveBack refunds a turn, and tells whether the store took it back.
func (r *Reservation) Abandon(giveBack func(backend.Check) bool) {
	l := r.line
	l.shard.Lock()
	if l.spare += r.cost; r.isFirst() {
		l.dropMissed(time.Now(), r.cost) // it has waited through these, and those behind it must not pass in a burst
	}
	othersReturn := l.returning
	l.returning = true
	r.remove()
	l.shard.Unlock()

	// The caller waits for one call to the store at most.
	if !othersReturn && l.returnLast(giveBack) {
		go func() {
			for more := true; more; {
				more = l.returnLast(giveBack)
			}
		}()
	}
}

// returnLast gives the last turn back if it is spare, and tells whether the one before it should follow.
func (l *line) returnLast(giveBack func(backend.Check) bool) bool {
	l.shard.Lock()
	defer l.shard.Unlock()
	returned := false
	if l.lastIsSpare() {
		last := l.turns[len(l.turns)-1]
		l.turns, l.spare = l.turns[:len(l.turns)-1], l.spare-last.units
		l.shard.Unlock()
		returned = giveBack(last.check)
		l.shard.Lock()
		if l.lastWasReturned = returned; !returned {
			l.insert(last)
			l.spare += last.units
		}
	}
	l.returning = returned && l.lastIsSpare()
	l.closeWhenIdle()
	return l.returning
}

func (q *turnQueue) lastIsSpare() bool {
	if len(q.turns) == 0 {
		return false
	}
	last := &q.turns[len(q.turns)-1]
	if q.lastWasReturned && last.check.Limit.Algorithm == backend.WarmingBucket {
		return false // a refund leaves its warmth inexact, so a second one could return too much time
	}
	return last.units == last.check.Cost && last.units <= q.spare
}
