package script

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/ratelimit/ratelimit/core/backend"
	"github.com/ratelimit/ratelimit/core/internal/algo"
)

// An Item is a check and the Redis key of its count.
type Item struct {
	backend.Check
	Name string
	// UntilNext is, after a Take that left nothing and did not queue, the time until a unit would pass.
	UntilNext int64
}

// A Call is one Apply, or the part of one whose keys can share a script.
type Call struct {
	Op    backend.Op
	Items []Item
}

// Settings is what a run needs beside its calls. Times are in microseconds.
type Settings struct {
	// Now is the time or, unless CallersClock is set, a guess at Redis's.
	Now          int64
	CallersClock bool
	// Grace is how many seconds a key outlives its state.
	Grace int64
	Lease int64
}

// ErrWrongTime means that the script did nothing, because the guess at the time was too far off.
var ErrWrongTime = errors.New("the guess at Redis's clock was wrong")

// An Encoder turns calls into the arguments of a script. It keeps its buffers from run to run.
type Encoder struct {
	keys   map[string]int
	shapes []shape
	checks []byte
	calls  []byte
}

// A shape is all of a check that the script reads. Most batches have one or two.
type shape struct {
	limit                   *backend.Limit
	cost, patience, receipt int64
	trial                   int32
	op                      backend.Op
	mayQueue, mayBan        bool
}

// Encode returns the script for the calls and its command, of which the first two words are left blank.
func (e *Encoder) Encode(calls []*Call, settings Settings) (*Source, []any) {
	if e.keys == nil {
		e.keys = make(map[string]int)
	}
	clear(e.keys)
	e.shapes, e.checks, e.calls = e.shapes[:0], e.checks[:0], e.calls[:0]

	var used uses
	for _, call := range calls {
		for i := range call.Items {
			if used |= 1 << call.Items[i].Limit.Algorithm; call.Items[i].Limit.Ban > 0 || call.Op == backend.Reset {
				used |= usesBan
			}
		}
	}
	args := make([]any, 3, 4+len(calls))
	for _, call := range calls {
		e.calls = appendNumber(e.calls, len(call.Items))
		for i := range call.Items {
			item := &call.Items[i]
			key, known := e.keys[item.Name]
			if !known {
				key, args = len(args)-2, append(args, &item.Name)
				e.keys[item.Name] = key
				if used&usesBan != 0 { // for every key, since another check of it may have a ban
					args = append(args, item.Name+":ban")
				}
			}
			e.calls = appendNumber(appendNumber(e.calls, e.shapeOf(call.Op, &item.Check, settings)), key)
		}
	}
	args[2] = len(args) - 3

	input := object(make([]byte, 0, len(e.checks)+len(e.calls)+96)).number("grace", settings.Grace).flag("strings", used&usesStrings != 0)
	if settings.CallersClock {
		input = input.number("now", settings.Now)
	}
	return used.source(), append(args, input.list("checks", e.checks).list("calls", e.calls).close())
}

func appendNumber(list []byte, n int) []byte {
	return append(strconv.AppendInt(list, int64(n), 10), ',')
}

// shapeOf returns the check's place in the list of shapes, counted from 1.
func (e *Encoder) shapeOf(op backend.Op, c *backend.Check, settings Settings) int {
	s := shape{limit: c.Limit, cost: c.Cost, trial: c.Trial, op: op, mayQueue: c.MayQueue, mayBan: c.MayBan}
	if c.MayQueue || c.Limit.Ban > 0 {
		s.patience = min(c.Patience, algo.Horizon)
	}
	if op == backend.Settle || c.Limit.Algorithm == backend.Concurrency {
		s.receipt = c.Receipt
	}
	const searched = 8
	recent := max(len(e.shapes)-searched, 0)
	if i := slices.IndexFunc(e.shapes[recent:], s.equal); i >= 0 {
		return recent + i + 1
	}
	e.shapes = append(e.shapes, s)
	e.checks = append(append(e.checks, s.encode(e.checks[len(e.checks):], settings)...), ',')
	return len(e.shapes)
}

// equal compares limits by value, since PolicyFor may make a new one for each request.
func (s shape) equal(other shape) bool {
	sameLimit := s.limit == other.limit || s.limit.Equal(other.limit)
	other.limit = s.limit
	return sameLimit && s == other
}

// Decode fills in the calls' results. It returns Redis's time, and how many unreadable keys were replaced.
func Decode(calls []*Call, reply []int64) (now, replaced int64, err error) {
	want := 2
	for _, call := range calls {
		if call.decides() {
			want += 3 * len(call.Items)
		}
	}
	if len(reply) == 1 {
		return reply[0], 0, ErrWrongTime
	} else if len(reply) != want {
		return 0, 0, fmt.Errorf("the script's reply has %d numbers, not %d", len(reply), want)
	}
	now, replaced, reply = reply[0], reply[1], reply[2:]
	for _, call := range calls {
		for i := 0; i < len(call.Items) && call.decides(); i, reply = i+1, reply[3:] {
			call.Items[i].decode(now, reply[0], reply[1], reply[2])
		}
	}
	return now, replaced, nil
}

func (c *Call) decides() bool { return c.Op == backend.Take || c.Op == backend.Peek }

func (item *Item) decode(now, packed, delay, resetAfter int64) {
	item.Allowed, item.Banned, item.Remaining = packed&1 != 0, packed&2 != 0, packed>>2
	item.Capacity, item.Delay, item.ResetAfter, item.At = algo.Capacity(item.Limit, item.MayQueue), delay, resetAfter, now
	if item.Allowed && !queued(item.Limit) {
		item.UntilNext, item.Delay = delay, 0
	}
	if item.Limit.Algorithm != backend.Concurrency { // a lease's receipt is chosen before it is sent
		item.Receipt = now + resetAfter
	}
}

func queued(l *backend.Limit) bool { return l.Queue > 0 }
