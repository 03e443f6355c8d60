package algo

import (
	"encoding/binary"
	"math/bits"
)

// A run is units of a sliding window that stop counting at the same time.
type run struct{ end, count int64 }

// A history is a sliding window's runs except the newest, oldest first. It is a ring buffer of bit fields
// in the key's block, and each field is only as wide as it needs to be. A run of a window of a minute takes
// about four bytes.
//
// The block holds the format, then capacity, head, length and units, and then the runs. This struct is the
// decoded header. The zero history is empty and has no block.
type history struct {
	format
	capacity, head, length int
	// units is the sum of the runs' counts.
	units int64

	block []byte
	// newestEnd is the end of the newest run. The others end less than a period before it, so the block
	// needs only the low bits of their ends.
	newestEnd int64
}

// A format is the settings of one history.
type format struct {
	// These are the widths of a run's end, of its count less one, and of a position in the ring.
	endBits, countBits, indexBits uint8
	// mergeBits limits merging: two runs may merge if their ends differ only in that many low bits.
	mergeBits uint8
	// merged tells that some units may be in a later run than the one that they were charged to.
	merged bool
}

const (
	formatBits   = 24
	maxFieldBits = 56
)

func (f *format) decode(word uint32) {
	f.endBits, f.countBits, f.mergeBits = uint8(word&63), uint8(word>>6&63), uint8(word>>12&63)
	f.indexBits, f.merged = uint8(word>>18&31), word>>23&1 != 0
}

func (f *format) encode() int64 {
	word := int64(f.endBits) | int64(f.countBits)<<6 | int64(f.mergeBits)<<12 | int64(f.indexBits)<<18
	if f.merged {
		word |= 1 << 23
	}
	return word
}

func (f *format) unitsBits() uint8 { return min(f.countBits+f.indexBits, maxFieldBits) }

// headerField returns the bit offset of the header's n-th field after the format.
func (f *format) headerField(n uint) uint { return formatBits + n*uint(f.indexBits) }

// runField returns the bit offset of a position in the ring.
func (f *format) runField(position int) uint {
	return f.headerField(3) + uint(f.unitsBits()) + uint(position)*uint(f.endBits+f.countBits)
}

func mask(width uint8) int64 { return 1<<(width&63) - 1 }

func (h *history) read(offset uint, width uint8) int64 {
	return int64(binary.LittleEndian.Uint64(h.block[offset/8:])>>(offset%8)) & mask(width)
}

func (h *history) write(offset uint, width uint8, value int64) {
	bytes, shift := h.block[offset/8:], offset%8
	others := binary.LittleEndian.Uint64(bytes) &^ (uint64(mask(width)) << shift)
	binary.LittleEndian.PutUint64(bytes, others|uint64(value&mask(width))<<shift)
}

// open decodes the header of a sliding window's block, if it has one. h must be zero.
func (h *history) open(c Cell) {
	if h.newestEnd = c.end; c.extra == 0 {
		return
	}
	h.block = c.block()
	h.decode(binary.LittleEndian.Uint32(h.block))
	h.capacity = int(h.read(h.headerField(0), h.indexBits))
	h.head = int(h.read(h.headerField(1), h.indexBits))
	h.length = int(h.read(h.headerField(2), h.indexBits))
	h.units = h.read(h.headerField(3), h.unitsBits())
}

// save writes the header back to the block.
func (h *history) save() {
	h.write(0, formatBits, h.encode())
	h.write(h.headerField(0), h.indexBits, int64(h.capacity))
	h.write(h.headerField(1), h.indexBits, int64(h.head))
	h.write(h.headerField(2), h.indexBits, int64(h.length))
	h.write(h.headerField(3), h.unitsBits(), h.units)
}

func (h *history) bytes() int { return int(h.runField(h.capacity)+7) / 8 }

// position returns where in the ring the i-th oldest run is.
func (h *history) position(i int) int {
	if i += h.head; i >= h.capacity {
		return i - h.capacity
	}
	return i
}

// run returns the i-th oldest run.
func (h *history) run(i int) run {
	offset := h.runField(h.position(i))
	before := (h.newestEnd - h.read(offset, h.endBits)) & mask(h.endBits)
	return run{h.newestEnd - before, h.read(offset+uint(h.endBits), h.countBits) + 1}
}

// oldestEnd returns the end of the window's oldest run, which is its newest if the history is empty.
func (h *history) oldestEnd() int64 {
	if h.length == 0 {
		return h.newestEnd
	}
	return h.run(0).end
}

func (h *history) setRun(i int, r run) {
	offset := h.runField(h.position(i))
	h.write(offset, h.endBits, r.end)
	h.write(offset+uint(h.endBits), h.countBits, r.count-1)
}

// usualRuns is how many runs can be decoded without allocating.
const usualRuns = 32

func (h *history) appendRuns(runs []run) []run {
	for i := range h.length {
		runs = append(runs, h.run(i))
	}
	return runs
}

// tryPush adds a run after the others, unless the block has no room for it.
func (h *history) tryPush(r run) bool {
	if h.length == h.capacity || r.count-1 > mask(h.countBits) {
		return false
	}
	h.setRun(h.length, r)
	h.length, h.units = h.length+1, h.units+r.count
	h.save()
	return true
}

// expire drops the runs that have ended, and returns their units.
func (h *history) expire(now int64) (units int64) {
	for h.length > 0 {
		oldest := h.run(0)
		if oldest.end > now {
			break
		}
		h.head, h.length, units = h.position(1), h.length-1, units+oldest.count
	}
	if units > 0 {
		h.units -= units
		h.save()
	}
	return units
}

// remove takes up to that many units from the i-th oldest run, and returns how many it took. It drops
// the run if that empties it.
func (h *history) remove(i int, units int64) int64 {
	r := h.run(i)
	if units = min(units, r.count); units < r.count {
		h.setRun(i, run{r.end, r.count - units})
	} else {
		for h.length--; i < h.length; i++ {
			h.setRun(i, h.run(i+1))
		}
	}
	h.units -= units
	h.save()
	return units
}

// rewrite replaces the cell's history by these runs, in a block that has room for capacity of them.
func (c Cell) rewrite(f format, runs []run, capacity int) {
	h := history{format: f, capacity: capacity, length: len(runs)}
	largest := int64(1)
	for _, r := range runs {
		h.units, largest = h.units+r.count, max(largest, r.count)
	}
	// Counts get room to double. Those of a log are usually all 1, and then take no bits.
	h.countBits, h.indexBits = uint8(bits.Len64(2*uint64(largest-1))), uint8(bits.Len(uint(capacity)))
	c.resizeBlock(h.bytes())
	h.block = c.block()
	for i, r := range runs {
		h.setRun(i, r)
	}
	h.save()
}
