package algo

import (
	"iter"
	"slices"
	"sync/atomic"
)

// An Arena holds the blocks of many keys in one slice. A block is what does not fit in a State: a sliding
// window's history, or a warming bucket's pace. So a key needs no pointer and no allocation of its own.
//
// An Arena is not safe for concurrent use. The zero value needs only StoreFull to be set.
type Arena struct {
	// StoreFull is true while the store is at its budget. A history then merges its runs in place of growing.
	StoreFull *atomic.Bool
	// Grew is set when the arena takes more memory. The store clears it.
	Grew bool

	data    []byte
	garbage int // bytes of data that no state refers to
}

// padding follows the last block, because bit fields are read and written eight bytes at a time.
const padding = 8

// Bytes returns the memory that the arena takes.
func (a *Arena) Bytes() int { return cap(a.data) }

// Used returns the bytes that blocks take.
func (a *Arena) Used() int { return max(len(a.data)-1, 0) - a.garbage }

// Garbage returns the bytes that only Compact can make usable again.
func (a *Arena) Garbage() int { return a.garbage }

// newData returns empty data with room for that many bytes. The first byte is skipped, since offset 0 means no block.
func newData(room int) []byte { return slices.Grow([]byte(nil), 1+room+padding)[:1] }

func (a *Arena) allocate(size int) (offset uint32) {
	if needed := len(a.data) + size; needed+padding > cap(a.data) {
		old := a.data
		a.data, a.Grew = newData(needed+needed/6), true
		if old != nil {
			a.data = append(a.data[:0], old...)
		}
	}
	offset = uint32(len(a.data))
	a.data = a.data[:len(a.data)+size]
	return offset
}

// Compact moves the blocks to a new slice, without garbage and with spare bytes of room. It must be given
// every state that has a block here.
func (a *Arena) Compact(states iter.Seq[*State], spare int) {
	var data []byte
	if a.Used() > 0 {
		data = newData(a.Used() + spare)
		for s := range states {
			if cell := (Cell{s, a}); s.hasBlock() {
				block := cell.block()[:cell.BlockBytes()]
				s.extra, data = uint32(len(data)), append(data, block...)
			}
		}
	}
	a.data, a.garbage = data, 0
}

// A Cell is the state of one key under one limit, and the arena that holds its block.
type Cell struct {
	*State
	Arena *Arena
}

func (s *State) hasBlock() bool { return s.extra != 0 && s.kind() != bucketKind }

// block returns the arena's bytes from the start of the cell's block. They are valid until the next allocation.
func (c Cell) block() []byte { return c.Arena.data[c.extra:cap(c.Arena.data)] }

// BlockBytes returns the memory that the key takes in its arena.
func (c Cell) BlockBytes() int {
	switch {
	case !c.hasBlock():
		return 0
	case c.kind() == warmingKind:
		return paceBytes
	}
	var h history
	h.open(c)
	return h.bytes()
}

// resizeBlock gives the cell a block of that size, or none for 0. The old content is lost.
func (c Cell) resizeBlock(size int) {
	old := c.BlockBytes()
	switch {
	case size == 0:
		c.extra = 0
	case size <= old:
		old -= size
	default:
		c.extra = c.Arena.allocate(size)
	}
	c.Arena.garbage += old
}

// Forget makes the key unused, and frees its block.
func (c Cell) Forget() {
	if c.hasBlock() {
		c.resizeBlock(0)
	}
	c.reset()
}
