package script

import (
	"slices"

	"github.com/ratelimit/ratelimit/core/backend"
)

// Settings is what a run needs beside its calls. Times are in microseconds.
type Settings struct {
	// Now is the time or, unless CallersClock is set, a guess at Redis's.
	Now          int64
	CallersClock bool
	Lease        int64
}

// An Encoder turns calls into the arguments of a script. It keeps its buffers from run to run.
type Encoder struct {
	keys    map[string]int
	shapes  []shape
	places  []place
	keyUses []keyUse // by place in KEYS
	input   []byte
	// sent is the last input, which the next one often equals. A hook may keep it, so it is never changed.
	sent *string
}

// A place is where an item's shape is in the list of them and its key in KEYS, counted from 1.
type place struct{ shape, key int }

// A keyUse is how many items a key has, and the first call and the shape of the crowd on it.
type keyUse struct {
	items  int
	leader *Call
	shape  int
}

// Encode returns the script for the calls and its command, of which the first two words are left blank.
func (e *Encoder) Encode(calls []*Call, settings Settings) (*Source, []any) {
	if e.keys == nil {
		e.keys = make(map[string]int)
	}
	clear(e.keys)
	clear(e.keyUses)
	e.shapes, e.places, e.keyUses = e.shapes[:0], e.places[:0], e.keyUses[:0]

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
			e.places = append(e.places, place{e.shapeOf(call.Op, &item.Check), key})
		}
		e.gather(call, e.places[len(e.places)-1])
		if call.crowd == 0 {
			used |= usesCrowd
		}
	}
	args[2] = len(args) - 3

	input := object(append(e.input[:0], '{'))
	if settings.CallersClock {
		input = input.number("now", settings.Now)
	}
	if e.isRow(calls) {
		used, input = used|usesRow, e.shapes[0].terms(input, settings)
		if used&usesCrowd != 0 {
			input = e.listCrowds(input)
		}
	} else {
		input = e.listCalls(e.listChecks(input, settings), calls)
	}
	e.input = input.close()
	if e.sent == nil || *e.sent != string(e.input) {
		e.sent = new(string(e.input))
	}
	return used.source(), append(args, e.sent)
}

func usedBy(calls []*Call) (used uses) {
	for _, call := range calls {
		for i := range call.Items {
			l := call.Items[i].Limit
			used |= 1 << l.Algorithm
			if l.Ban > 0 || call.Op == backend.Reset {
				used |= usesBan
			}
			if l.Grid != nil {
				used |= usesGrid
			}
		}
	}
	return used
}

// isRow tells whether row.lua can decide the calls.
func (e *Encoder) isRow(calls []*Call) bool {
	return len(e.shapes) == 1 && len(e.places) == len(calls) && calls[0].plain() &&
		(len(e.keyUses) == len(calls) || calls[0].gregarious())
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

// listCrowds writes the list that row.lua describes.
func (e *Encoder) listCrowds(input object) object {
	crowds := input.list("crowds")
	for i, use := range e.keyUses {
		if use.items > 1 {
			crowds = crowds.number(i + 1).number(use.items)
		}
	}
	return crowds.close()
}

func (e *Encoder) listChecks(input object, settings Settings) object {
	checks := input.list("checks")
	for _, s := range e.shapes {
		checks = list(s.terms(s.role(checks.object()), settings).close())
	}
	return checks.close()
}

// listCalls writes the list that batch.lua describes.
func (e *Encoder) listCalls(input object, calls []*Call) object {
	numbers := input.list("calls")
	var row place // of the last call in the row that is being written, or zero
	endRow := func() {
		if row.key > 0 {
			numbers, row = numbers.number(row.key), place{}
		}
	}
	places := e.places
	for _, call := range calls {
		own, head := places[:len(call.Items)], len(call.Items)
		places = places[len(own):]
		alone := call.plain() && e.keyUses[own[0].key-1].items == 1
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
		numbers = numbers.number(head)
		for _, at := range own {
			numbers = numbers.number(at.shape).number(at.key)
		}
	}
	endRow()
	return numbers.close()
}

// shapeOf returns the check's place in the list of shapes, counted from 1.
func (e *Encoder) shapeOf(op backend.Op, c *backend.Check) int {
	s := shapeFor(op, c)
	const searched = 8
	recent := max(len(e.shapes)-searched, 0)
	if i := slices.IndexFunc(e.shapes[recent:], s.equal); i >= 0 {
		return recent + i + 1
	}
	e.shapes = append(e.shapes, s)
	return len(e.shapes)
}
