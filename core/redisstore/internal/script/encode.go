package script

import (
	"slices"
	"strconv"

	"github.com/ratelimit/ratelimit/core/backend"
	"github.com/ratelimit/ratelimit/core/internal/algo"
)

// Settings is what a run needs beside its calls. Times are in microseconds.
type Settings struct {
	// Now is the time or, unless CallersClock is set, a guess at Redis's.
	Now          int64
	CallersClock bool
	// Grace is how many seconds a key outlives its state.
	Grace int64
	Lease int64
}

// An Encoder turns calls into the arguments of a script. It keeps its buffers from run to run.
type Encoder struct {
	keys    map[string]int
	shapes  []shape
	places  []place
	leaders []leader // by place in KEYS
	checks  []byte
	calls   []byte
}

// A place is where an item's shape is in the list of them and its key in KEYS, counted from 1.
type place struct{ shape, key int }

// A leader is the first call of a crowd on one key.
type leader struct {
	*Call
	shape int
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
	clear(e.leaders)
	e.shapes, e.places, e.leaders, e.checks = e.shapes[:0], e.places[:0], e.leaders[:0], e.checks[:0]

	used := usedBy(calls)
	args := make([]any, 3, 4+len(calls))
	for _, call := range calls {
		for i := range call.Items {
			item := &call.Items[i]
			key, known := e.keys[item.Name]
			if !known {
				key, args, e.leaders = len(args)-2, append(args, &item.Name), append(e.leaders, leader{})
				e.keys[item.Name] = key
				if used&usesBan != 0 { // for every key, since another check of it may have a ban
					args, e.leaders = append(args, item.Name+":ban"), append(e.leaders, leader{})
				}
			}
			e.places = append(e.places, place{e.shapeOf(call.Op, &item.Check, settings), key})
		}
		e.gather(call, e.places[len(e.places)-1])
	}
	args[2] = len(args) - 3
	e.listCalls(calls)

	input := object(make([]byte, 0, len(e.checks)+len(e.calls)+96)).number("grace", settings.Grace).flag("strings", used&usesStrings != 0)
	if settings.CallersClock {
		input = input.number("now", settings.Now)
	}
	return used.source(), append(args, input.list("checks", e.checks).list("calls", e.calls).close())
}

func usedBy(calls []*Call) (used uses) {
	for _, call := range calls {
		for i := range call.Items {
			if used |= 1 << call.Items[i].Limit.Algorithm; call.Items[i].Limit.Ban > 0 || call.Op == backend.Reset {
				used |= usesBan
			}
		}
	}
	return used
}

// gather adds a call to the crowd on its key, or starts one. All calls in a batch are waiting at the
// same moment, so any order is a right one.
func (e *Encoder) gather(call *Call, at place) {
	call.crowd, call.next = 1, nil
	if !call.gregarious() {
		return
	}
	first := &e.leaders[at.key-1]
	if first.shape != at.shape {
		*first = leader{call, at.shape}
		return
	}
	first.crowd++
	call.crowd, call.next, first.next = 0, first.next, call
}

func (e *Encoder) listCalls(calls []*Call) {
	places := e.places
	e.calls = e.calls[:0]
	for _, call := range calls {
		own := places[:len(call.Items)]
		switch places = places[len(own):]; call.crowd {
		case 0:
			continue
		case 1:
			e.calls = appendNumber(e.calls, len(own))
		default:
			e.calls = appendNumber(e.calls, -call.crowd)
		}
		for _, at := range own {
			e.calls = appendNumber(appendNumber(e.calls, at.shape), at.key)
		}
	}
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
