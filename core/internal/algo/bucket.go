package algo

import "github.com/ratelimit/ratelimit/core/backend"

// A bucket's state is the microsecond by which it will have drained (end), the ticks by which it will
// be early for that (the low bits of used), and the speed that it drains at. Nothing is rounded away,
// so nothing drifts. The high bits of used are the low bits of the time when it was written.
const earlyBits = 40

func stamp(now int64) int64 { return now << earlyBits }

// ChangedSince tells whether a reading of the clock may be older than the last write to a bucket, and
// should be taken again. The old one would mint nothing, but could refuse the last unit of a burst.
// Windows give the right answer either way.
func (s *State) ChangedSince(now int64) bool {
	const second = 1 << 20
	later := uint64(s.used-stamp(now)) >> earlyBits
	return s.kind() == bucketKind && later-1 < second
}

// roomWithin returns what a bucket can hold for a caller who waits no longer than patience.
func roomWithin(l *backend.Limit, patience int64) Ticks {
	queue := product(l.Queue, l.Unit).atMost(product(min(patience, l.MaxWait), l.Speed))
	return product(l.Size, l.Unit).plus(queue)
}

// Room returns what a bucket holds for a check like c, and what it may hold if c is to pass.
func Room(c *backend.Check) (room, reachable Ticks) {
	l := c.Limit
	room = product(l.Size, l.Unit)
	reachable = room
	if c.MayQueue {
		room, reachable = roomWithin(l, l.MaxWait), roomWithin(l, c.WaitBudget)
	}
	if c.Cost == 0 { // it takes no turn, so only debt refuses it
		reachable = product(l.Size+l.Queue, l.Unit)
	}
	return room, reachable
}

// DrainTime returns the whole microseconds that a bucket takes over that many units.
func DrainTime(l *backend.Limit, units int64) int64 { return product(units, l.Unit).floor(l.Speed) }

// backlog returns what the bucket holds, and the speed of the limit that last admitted.
func (s *State) backlog(l *backend.Limit, now int64) (Ticks, int64) {
	if !s.Live(now) {
		return Ticks{}, l.Speed
	}
	speed := s.scale()
	return product(s.end-now-1, speed).plus(Ticks{lo: uint64(speed - s.used&(1<<earlyBits-1))}), speed
}

func (s *State) fill(backlog Ticks, speed, now int64) {
	drain, early := backlog.ceil(speed)
	if drain > Horizon {
		drain, early = Horizon, 0
	}
	s.end, s.used = now+drain, stamp(now)|early
}

func decideBucket(c *backend.Check, s *State, now int64, commit bool) {
	l := c.Limit
	room := product(l.Size, l.Unit)
	reachable := room
	c.Capacity, c.Delay, c.ResetAfter = l.Size, 0, 0
	if l.Queue > 0 {
		room, reachable = Room(c)
		c.Capacity = room.floor(l.Unit)
	}

	backlog, speed := s.backlog(l, now)
	after := backlog.plus(product(c.Cost, l.Unit))
	if c.Allowed = !reachable.less(after); !c.Allowed {
		c.Delay, _ = after.minus(reachable).ceil(speed)
	} else if commit {
		backlog = after
		s.fill(after, l.Speed, now)
		s.tag, c.Receipt = bucketTag(l), s.end
		if l.Queue > 0 {
			c.Delay, _ = after.minus(product(l.Size, l.Unit)).ceil(l.Speed)
		}
	}
	c.Remaining = room.minus(backlog).floor(l.Unit)
	if c.Used = c.Capacity - c.Remaining; c.Remaining == 0 { // it may be in debt
		c.Used += backlog.minus(room).floor(l.Unit)
	}
	if s.Live(now) {
		c.ResetAfter = s.end - now
	}
}

func settleBucket(c *backend.Check, s *State, now int64) {
	l := c.Limit
	backlog, speed := s.backlog(l, now)
	if c.Cost > 0 {
		s.fill(backlog.plus(product(c.Cost, l.Unit)).atMost(product(MaxUsed, l.Unit)), l.Speed, now)
		s.tag = bucketTag(l)
		return
	}
	// Behind a later waiter, returning a turn would give that waiter's turn to the next caller too.
	followed := l.Queue > 0 && s.end != c.Receipt && product(l.Size, l.Unit).less(backlog)
	if followed || c.Receipt <= now || !s.Live(now) {
		return
	}
	// What has drained already was given back by time.
	undrained := product(-c.Cost, l.Unit).atMost(product(c.Receipt-now, speed))
	s.fill(backlog.minus(undrained), speed, now)
	c.TurnReturned = l.Queue > 0
}
