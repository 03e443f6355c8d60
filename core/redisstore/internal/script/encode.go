package script

import (
	"slices"

	"github.com/ratelimit/ratelimit/core/backend"
)

// Settings is what a script needs beside its calls. Times are in microseconds.
type Settings struct {
	// Now is the time if CallersClock is set, and otherwise an estimate of Redis's time.
	Now          int64
	CallersClock bool
	Lease        int64
}

// An Encoder turns calls into the arguments of a script. It reuses its buffers.
type Encoder struct {
	keys    map[string]int
	params  []params
	refs    []ref    // one for each item
	keyUses []keyUse // one for each entry of KEYS
	input   []byte
	// lastInput is the last input as a string, which the next one often equals.
	lastInput any
}

// A ref is the index of an item's params in their list, and of its key in KEYS. Both count from 1.
type ref struct{ params, key int }

// A keyUse is how many items use a key, and the merged calls that the next one may join.
type keyUse struct {
	items       int
	first, last *Call
	params      int
}

// Encode returns the script for the calls, and its command with the first two words left blank.
func (e *Encoder) Encode(calls []*Call, settings Settings) (*Source, []any) {
	if e.keys == nil {
		e.keys = make(map[string]int)
	}
	clear(e.keys)
	clear(e.keyUses)
	e.params, e.refs, e.keyUses = e.params[:0], e.refs[:0], e.keyUses[:0]

	needed := featuresOf(calls)
	args := make([]any, 3, 4+len(calls))
	for _, call := range calls {
		for i := range call.Items {
			item := &call.Items[i]
			key, known := e.keys[item.Name]
			if !known {
				key, args, e.keyUses = len(args)-2, append(args, item.Name), append(e.keyUses, keyUse{})
				e.keys[item.Name] = key
				if needed&withBan != 0 { // for every key, since another check of it may have a ban
					args, e.keyUses = append(args, item.Name+":ban"), append(e.keyUses, keyUse{})
				}
			}
			e.keyUses[key-1].items++
			e.refs = append(e.refs, ref{e.indexOf(paramsOf(call.Op, item)), key})
		}
		if e.merge(call, e.refs[len(e.refs)-1]) {
			needed |= withMerged
		}
	}
	args[2] = len(args) - 3

	input := object(append(e.input[:0], '{'))
	if settings.CallersClock {
		input = input.number("now", settings.Now)
	}
	if e.isSingleLimit(calls) {
		needed, input = needed|singleLimit, e.params[0].writeLimit(input, settings)
		if needed&withMerged != 0 {
			input = e.listMerged(input)
		}
	} else {
		input = e.listCalls(e.listChecks(input, settings), calls)
	}
	e.input = input.close()
	if last, _ := e.lastInput.(string); last != string(e.input) {
		e.lastInput = string(e.input)
	}
	return needed.source(), append(args, e.lastInput)
}

func featuresOf(calls []*Call) (needed features) {
	for _, call := range calls {
		if call.Op == backend.Settle {
			needed |= withSettle
		}
		for i := range call.Items {
			l := call.Items[i].Limit
			needed |= 1 << l.Algorithm
			if l.Ban > 0 || call.Op == backend.Reset {
				needed |= withBan
			}
			if l.Grid != nil {
				needed |= withGrid
			}
		}
	}
	return needed
}

// isSingleLimit tells whether single.lua can decide the calls.
func (e *Encoder) isSingleLimit(calls []*Call) bool {
	return len(e.params) == 1 && len(e.refs) == len(calls) && calls[0].isSingleCharge() &&
		(len(e.keyUses) == len(calls) || calls[0].mergeable())
}

// merge adds a call to the equal calls on its key, and tells whether there were any. All calls in a batch
// are waiting at the same moment, so any order is correct.
func (e *Encoder) merge(call *Call, at ref) bool {
	call.merged, call.next = 1, nil
	if !call.mergeable() {
		return false
	}
	use := &e.keyUses[at.key-1]
	if use.params != at.params {
		use.first, use.last, use.params = call, call, at.params
		return false
	}
	use.first.merged++
	call.merged, use.last.next, use.last = 0, call, call
	return true
}

// listMerged writes the list that single.lua describes.
func (e *Encoder) listMerged(input object) object {
	merged := input.list("merged")
	for i, use := range e.keyUses {
		if use.items > 1 {
			merged = merged.number(i + 1).number(use.items)
		}
	}
	return merged.close()
}

func (e *Encoder) listChecks(input object, settings Settings) object {
	checks := input.list("checks")
	for _, p := range e.params {
		checks = list(p.writeLimit(p.writeOperation(checks.object()), settings).close())
	}
	return checks.close()
}

// listCalls writes the list that batch.lua describes.
func (e *Encoder) listCalls(input object, calls []*Call) object {
	numbers, refs := input.list("calls"), e.refs
	for _, call := range calls {
		own, size := refs[:len(call.Items)], len(call.Items)
		refs = refs[len(own):]
		if call.merged == 0 {
			continue
		} else if call.merged > 1 {
			size = -call.merged
		}
		numbers = numbers.number(size)
		for _, at := range own {
			numbers = numbers.number(at.params).number(at.key)
		}
	}
	return numbers.close()
}

// indexOf returns the index of p in the list of params, counted from 1, and adds it if it is new.
func (e *Encoder) indexOf(p params) int {
	const searched = 8
	recent := max(len(e.params)-searched, 0)
	if i := slices.IndexFunc(e.params[recent:], p.equal); i >= 0 {
		return recent + i + 1
	}
	e.params = append(e.params, p)
	return len(e.params)
}
