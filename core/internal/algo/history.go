package algo

import (
	"slices"
	"unsafe"
)

// A History is the part of a key's state that does not fit in a State. A nil History is empty.
type History struct {
	// runs[head:] are a sliding window's runs, oldest first, except the newest, which is in the State.
	runs  []run
	head  int
	total int64

	pace pace
}

// A run is units that are freed together.
type run struct{ end, count int64 }

// Bytes returns the memory that h takes.
func (h *History) Bytes() int64 {
	if h == nil {
		return 0
	}
	return int64(unsafe.Sizeof(*h)) + int64(cap(h.runs))*int64(unsafe.Sizeof(run{}))
}

func (h *History) older() []run {
	if h == nil {
		return nil
	}
	return h.runs[h.head:]
}

// heldAt drops the runs that have ended and returns the units of the rest.
func (h *History) heldAt(now int64) int64 {
	if h == nil {
		return 0
	}
	for h.head < len(h.runs) && h.runs[h.head].end <= now {
		h.total -= h.runs[h.head].count
		h.head++
	}
	return h.total
}

func (h *History) push(r run) {
	live := h.older()
	switch {
	case cap(h.runs) > 64 && len(live) < cap(h.runs)/8:
		h.runs, h.head = slices.Clone(live), 0
	case len(h.runs) == cap(h.runs) && h.head > len(live)/8:
		h.runs, h.head = h.runs[:copy(h.runs, live)], 0
	}
	h.runs = append(h.runs, r)
	h.total += r.count
}

// take removes up to count units from the i-th oldest run, and the run itself if that empties it.
func (h *History) take(i int, count int64) {
	i += h.head
	count = min(count, h.runs[i].count)
	h.total -= count
	if h.runs[i].count -= count; h.runs[i].count == 0 {
		h.runs = slices.Delete(h.runs, i, i+1)
	}
}

// HistoryBytes returns the memory that the cell takes beyond its State.
func (c Cell) HistoryBytes() int64 { return c.history().Bytes() }

func (c Cell) history() *History {
	if c.tag&historyBit == 0 {
		return nil
	}
	return *c.History
}

func (c Cell) makeHistory() *History {
	if c.tag&historyBit == 0 {
		*c.History, c.tag = new(History), c.tag|historyBit
	}
	return *c.History
}

func (c Cell) forget() {
	if c.tag&historyBit != 0 {
		*c.History = nil
	}
	*c.State = State{}
}
