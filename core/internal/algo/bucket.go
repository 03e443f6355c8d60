package algo

import "github.com/ratelimit/ratelimit/core/backend"

// A bucket's state is three numbers. Nothing is rounded away, so the rate does not drift.
//   - The microsecond by which it will have drained, in end.
//   - The ticks by which it will be early for that, in the low bits of used.
//   - The speed at which it drains, in extra and the high bits of used.
const earlyBits = 40

func (s *State) early() int64 { return s.used & (1<<earlyBits - 1) }
func (s *State) speed() int64 { return s.used>>earlyBits<<32 | int64(s.extra) }

// bucketTag records, as the quota, the drain time above which the bucket has no unit left.
func bucketTag(k kind, l *backend.Limit) uint16 {
	return tagOf(k, float32(l.Size-1)*float32(l.Unit)/float32(l.Speed))
}

// roomWithin returns what a bucket can hold for a caller who waits no longer than waitBudget.
func roomWithin(l *backend.Limit, waitBudget int64) Ticks {
	queue := product(l.Queue, l.Unit).atMost(product(min(waitBudget, l.MaxWait), l.Speed))
	return product(l.Size, l.Unit).plus(queue)
}

// Room returns what a bucket can hold for a check like c, and the most that it may hold after c if c is to pass.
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

// DrainTime returns the time in which a bucket drains that many units, rounded down.
func DrainTime(l *backend.Limit, units int64) int64 { return product(units, l.Unit).floor(l.Speed) }

// backlog returns what a bucket that has not drained holds.
func (s *State) backlog(speed, now int64) Ticks {
	return product(s.end-now-1, speed).plus(Ticks{lo: uint64(speed - s.early())})
}

// fill sets what the bucket holds, and the speed at which that drains.
func (s *State) fill(backlog Ticks, speed, now int64) {
	drain, early := backlog.ceil(speed)
	if drain > Horizon {
		drain, early = Horizon, 0
	}
	s.end, s.used, s.extra = now+drain, speed>>32<<earlyBits|early, uint32(speed)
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

	// A bucket drains at the speed of the limit that last admitted.
	backlog, speed := Ticks{}, l.Speed
	if s.live(now) {
		speed = s.speed()
		backlog, c.ResetAfter = s.backlog(speed, now), s.end-now
	}
	after := backlog.plus(product(c.Cost, l.Unit))
	if c.Allowed = !reachable.less(after); !c.Allowed {
		c.Delay, _ = after.minus(reachable).ceil(speed)
	} else if commit {
		backlog = after
		s.fill(after, l.Speed, now)
		s.tag, c.Receipt, c.ResetAfter = bucketTag(bucketKind, l), s.end, s.end-now
		if l.Queue > 0 {
			c.Delay, _ = after.minus(product(l.Size, l.Unit)).ceil(l.Speed)
		}
	}
	if room.less(backlog) { // the key is in debt
		c.Remaining, c.Used = 0, c.Capacity+backlog.minus(room).floor(l.Unit)
		return
	}
	c.Remaining = 0
	if left := room.minus(backlog); !left.less(Ticks{lo: uint64(l.Unit)}) { // most refusals need no division
		c.Remaining = left.floor(l.Unit)
	}
	c.Used = c.Capacity - c.Remaining
}

func settleBucket(c *backend.Check, s *State, now int64) {
	l := c.Limit
	var backlog Ticks
	speed := s.speed()
	if s.live(now) {
		backlog = s.backlog(speed, now)
	}
	if c.Cost > 0 {
		s.fill(backlog.plus(product(c.Cost, l.Unit)).atMost(product(MaxUsed, l.Unit)), l.Speed, now)
		s.tag = bucketTag(bucketKind, l)
		return
	}
	// A turn cannot be returned once a later one is given out: the next caller would get that later turn too.
	laterTurnGiven := l.Queue > 0 && s.end != c.Receipt && product(l.Size, l.Unit).less(backlog)
	if laterTurnGiven || c.Receipt <= now || !s.live(now) {
		return
	}
	// The part of the charge that has already drained is not refunded.
	undrained := product(-c.Cost, l.Unit).atMost(product(c.Receipt-now, speed))
	s.fill(backlog.minus(undrained), speed, now)
	c.TurnReturned = l.Queue > 0
}
