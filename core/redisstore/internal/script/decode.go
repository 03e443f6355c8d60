package script

import (
	"errors"
	"fmt"

	"github.com/ratelimit/ratelimit/core/backend"
	"github.com/ratelimit/ratelimit/core/internal/algo"
)

// ErrWrongTime means that the script did nothing, because the estimate of the time was too far off.
var ErrWrongTime = errors.New("the estimate of Redis's clock was wrong")

// Decode fills in the results of calls that were encoded together. It returns Redis's time, and how many
// invalid keys were replaced. state.lua describes the reply.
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
		switch {
		case call.merged > 1:
			reply = call.decodeMerged(now, reply)
		case call.merged == 1 && call.Op != backend.Reset:
			for i := range call.Items {
				reply = call.Items[i].decode(call.Op, now, reply)
			}
		}
	}
	return now, replaced, nil
}

func (c *Call) replyLength() (length int) {
	if c.merged == 0 || c.Op == backend.Reset {
		return 0
	}
	for i := range c.Items {
		length += c.Items[i].answerLength(c.Op)
	}
	if c.merged > 1 {
		return 1 + 2*length
	}
	return length
}

func (item *Item) answerLength(op backend.Op) int {
	length := 3
	if op == backend.Settle || item.WantsRefill {
		length++
	}
	if item.Limit.Ban > 0 {
		length++
	}
	return length
}

func (c *Call) decodeMerged(now int64, reply []int64) (rest []int64) {
	length := c.Items[0].answerLength(c.Op)
	lastAdmitted, refused := reply[1:], reply[1+length:]
	for toAdmit := reply[0]; c != nil; c, toAdmit = c.next, toAdmit-1 {
		item := &c.Items[0]
		if toAdmit <= 0 {
			item.decode(c.Op, now, refused)
			continue
		}
		item.decode(c.Op, now, lastAdmitted)
		later := (toAdmit - 1) * item.Cost
		item.Remaining, item.Used = item.Remaining+later, item.Used-later
		if later > 0 && item.Limit.Algorithm == backend.Bucket { // this call's units drain before the later ones
			sooner := algo.DrainTime(item.Limit, later)
			item.ResetAfter, item.Receipt = item.ResetAfter-sooner, item.Receipt-sooner
		}
	}
	return refused[length:]
}

func (item *Item) decode(op backend.Op, now int64, reply []int64) (rest []int64) {
	answer, rest := reply[:item.answerLength(op)], reply[item.answerLength(op):]
	cost := item.Cost
	if op == backend.Settle {
		item.TurnReturned, answer, cost = answer[0] != 0, answer[1:], 1
	}
	allowed, left, delay, resetAfter := answer[0]&1 != 0, answer[0]>>1, answer[1], answer[2]
	capacity := algo.Capacity(item.Limit, item.MayQueue)

	item.Count = Count{At: now, Used: capacity - left, FullAfter: resetAfter}
	if !allowed {
		item.Count.Freed, item.Count.FreedAfter = cost-left, delay
	} else if delay > 0 && !queued(item.Limit) {
		item.Count.Freed, item.Count.FreedAfter, delay = 1, delay, 0
	}
	if item.Limit.Ban > 0 {
		item.Count.BanLeft = answer[len(answer)-1]
	}
	if op == backend.Settle {
		return rest
	}

	receipt := item.Receipt // a lease's receipt is chosen before it is sent
	if item.Limit.Algorithm != backend.Concurrency {
		receipt = now + resetAfter
	}
	item.Result = backend.Result{
		Allowed: allowed, Capacity: capacity, Remaining: max(left, 0), Used: item.Count.Used,
		Delay: delay, ResetAfter: resetAfter, At: now, Receipt: receipt,
	}
	if item.WantsRefill && allowed && left < capacity {
		item.RefillAfter = answer[3]
	}
	ApplyBan(&item.Result, item.Count.BanLeft)
	return rest
}

// ApplyBan turns a result into a refusal, if the key is banned for that much longer.
func ApplyBan(r *backend.Result, left int64) {
	if left <= 0 {
		return
	}
	if r.Allowed {
		r.Delay = 0
	}
	r.Allowed, r.Banned, r.Remaining, r.RefillAfter = false, true, 0, 0
	r.Delay, r.ResetAfter = max(r.Delay, left), max(r.ResetAfter, left)
}

// ChargeReceipt returns the receipt that refunds what a Settle charged, after its reply.
func (item *Item) ChargeReceipt() int64 {
	if a := item.Limit.Algorithm; item.Lasts > 0 && (a == backend.SlidingWindow || a == backend.SlidingLog) {
		return item.Count.At + item.Lasts
	}
	return item.Count.At + item.Count.FullAfter
}
