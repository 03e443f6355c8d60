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
	keyUses []keyUse // by place in KEYS
	checks  []byte
	calls   []byte
}

// A place is where an item's shape is in the list of them and its key in KEYS, counted from 1.
type place struct{ shape, key int }

// A keyUse is how many items a key has, and the first call and the shape of the crowd on it.
type keyUse struct {
	items  int
	leader *Call
	shape  int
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
	clear(e.keyUses)
	e.shapes, e.places, e.keyUses, e.checks = e.shapes[:0], e.places[:0], e.keyUses[:0], e.checks[:0]

	used := usedBy(calls)
	args := make([]any, 3, 4+len(calls))
	for _, call := range calls {
		for i := range call.Items {
			item := &call.Items[i]
			key, known := e.keys[item.Name]
			if !known {
				key, args, e.keyUses = len(args)-2, append(args, &item.Name), append(e.keyUses, keyUse{})
				e.keys[item.Name] = key
				if used&usesBan != 0 { // for every key, since another check of it may have a ban
					args, e.keyUses = append(args, item.Name+":ban"), append(e.keyUses, keyUse{})
				}
			}
			e.keyUses[key-1].items++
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
	use := &e.keyUses[at.key-1]
	if use.shape != at.shape {
		use.leader, use.shape = call, at.shape
		return
	}
	use.leader.crowd++
	call.crowd, call.next, use.leader.next = 0, use.leader.next, call
}

// listCalls writes the list that main.lua describes.
func (e *Encoder) listCalls(calls []*Call) {
	e.calls = e.calls[:0]
	var row place // of the last call in the row that is being written, or zero
	endRow := func() {
		if row.key > 0 {
			e.calls, row = appendNumber(e.calls, row.key), place{}
		}
	}
	places := e.places
	for _, call := range calls {
		own, head := places[:len(call.Items)], len(call.Items)
		places = places[len(own):]
		alone := call.gregarious() && e.keyUses[own[0].key-1].items == 1
		switch {
		case call.crowd == 0:
			continue
		case alone && own[0] == place{row.shape, row.key + 1}:
			row.key++
			continue
		case call.crowd > 1:
			head = -call.crowd
		}
		if endRow(); alone {
			head, row = 0, own[0]
		}
		e.calls = appendNumber(e.calls, head)
		for _, at := range own {
			e.calls = appendNumber(appendNumber(e.calls, at.shape), at.key)
		}
	}
	endRow()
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
	sameLimit := s.limit.Equal(other.limit)
	other.limit = s.limit
	return sameLimit && s == other
}
