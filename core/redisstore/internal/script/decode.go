package script

import (
	"errors"
	"fmt"

	"github.com/ratelimit/ratelimit/core/backend"
	"github.com/ratelimit/ratelimit/core/internal/algo"
)

// ErrWrongTime means that the script did nothing, because the guess at the time was too far off.
var ErrWrongTime = errors.New("the guess at Redis's clock was wrong")

const shortAnswer = 3

// answerLength returns the numbers that the reply has for one check.
func answerLength(op backend.Op, c *backend.Check) int {
	switch {
	case op == backend.Settle && c.Cost < 0 && queued(c.Limit):
		return 1
	case op == backend.Settle || op == backend.Reset:
		return 0
	case c.WantsRefill:
		return shortAnswer + 1
	}
	return shortAnswer
}

// replyLength returns the numbers that the reply has for a call that has been encoded.
func (c *Call) replyLength() (length int) {
	for i := range c.Items {
		length += answerLength(c.Op, &c.Items[i].Check)
	}
	if c.crowd > 1 {
		return 1 + 2*length
	}
	return c.crowd * length
}

// Decode fills in the calls' results. It returns Redis's time, and how many unreadable keys were replaced.
func Decode(calls []*Call, reply []int64) (now, replaced int64, err error) {
	want := 2
	for _, call := range calls {
		want += call.replyLength()
	}
	if len(reply) == 1 {
		return reply[0], 0, ErrWrongTime
	} else if len(reply) != want {
		return 0, 0, fmt.Errorf("the script's reply has %d numbers, not %d", len(reply), want)
	}
	now, replaced, reply = reply[0], reply[1], reply[2:]
	for _, call := range calls {
		if call.crowd > 1 {
			call.decodeCrowd(now, reply)
		} else if call.crowd == 1 {
			call.decode(now, reply)
		}
		reply = reply[call.replyLength():]
	}
	return now, replaced, nil
}

func (c *Call) decode(now int64, reply []int64) {
	for i := range c.Items {
		item := &c.Items[i]
		length := answerLength(c.Op, &item.Check)
		if c.decides() {
			item.decode(now, reply)
		} else {
			item.TurnReturned = length > 0 && reply[0] != 0
		}
		reply = reply[length:]
	}
}

func (c *Call) decodeCrowd(now int64, reply []int64) {
	for toAdmit := reply[0]; c != nil; c, toAdmit = c.next, toAdmit-1 {
		item := &c.Items[0]
		if toAdmit <= 0 {
			item.decode(now, reply[1+answerLength(c.Op, &item.Check):])
			continue
		}
		if item.decode(now, reply[1:]); toAdmit > 1 {
			later := (toAdmit - 1) * item.Cost
			item.Remaining, item.Used, item.UntilNext = item.Remaining+later, item.Used-later, 0
			if item.Limit.Algorithm == backend.Bucket { // this one's units drain before theirs
				sooner := algo.DrainTime(item.Limit, later)
				item.ResetAfter, item.Receipt = item.ResetAfter-sooner, item.Receipt-sooner
			}
		}
	}
}

func (item *Item) decode(now int64, answer []int64) {
	packed, delay, resetAfter := answer[0], answer[1], answer[2]
	item.Allowed, item.Banned, item.Remaining = packed&1 != 0, packed&2 != 0, packed>>2
	item.Capacity, item.Delay, item.ResetAfter, item.At = algo.Capacity(item.Limit, item.MayQueue), delay, resetAfter, now
	item.Used, item.Remaining, item.RefillAfter = item.Capacity-item.Remaining, max(item.Remaining, 0), 0
	if item.Banned {
		item.Remaining = 0
	}
	if item.WantsRefill && item.Allowed && item.Remaining < item.Capacity {
		item.RefillAfter = answer[shortAnswer]
	}
	if item.Allowed && !queued(item.Limit) {
		item.UntilNext, item.Delay = delay, 0
	}
	if item.Limit.Algorithm != backend.Concurrency { // a lease's receipt is chosen before it is sent
		item.Receipt = now + resetAfter
	}
}
