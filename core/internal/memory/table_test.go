package memory

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/ratelimit/ratelimit/core/internal/algo"
)

func (t *table) removeID(id uint64) {
	for i, e := range t.all() {
		if e.id == id {
			t.remove(i)
		}
	}
}

// checkTable compares a table with a map from each id to its state's Rule, which stands for the state.
func checkTable(t *testing.T, table *table, want map[uint64]uint16) {
	t.Helper()
	got := make(map[uint64]uint16)
	for _, e := range table.all() {
		got[e.id] = e.state.Rule
		if table.find(e.id) != &e.state {
			t.Fatalf("id %x is in the table, but is not found", e.id)
		}
	}
	if !maps.Equal(got, want) || table.keys != len(want) {
		t.Fatalf("the table has %d keys and counts %d; they differ from the %d wanted", len(got), table.keys, len(want))
	}
}

func TestATableEqualsAMap(t *testing.T) {
	for name, mask := range map[string]uint64{
		"random ids":           0,
		"one mark":             0x7f,
		"one home group":       0xffffff00, // the last one, so that searches wrap around
		"one mark and a group": 0xffffffff,
	} {
		t.Run(name, func(t *testing.T) {
			random := rand.New(rand.NewPCG(mask, 0))
			var table table
			var ids []uint64
			want := make(map[uint64]uint16)
			for step := range 4000 {
				id := random.Uint64() | mask
				if table.prefetch(id); table.find(id) != nil {
					t.Fatalf("found id %x, which was never added", id)
				}
				switch dice := random.IntN(100); {
				case dice == 0:
					table.resize(table.keys + random.IntN(50))
				case dice < 40 && len(ids) > 0:
					i := random.IntN(len(ids))
					if table.removeID(ids[i]); table.find(ids[i]) != nil {
						t.Fatalf("found id %x after it was removed", ids[i])
					}
					delete(want, ids[i])
					ids = slices.Delete(ids, i, i+1)
				default:
					table.insert(id, &algo.State{Rule: uint16(step)})
					ids, want[id] = append(ids, id), uint16(step)
				}
				if step%100 == 0 {
					checkTable(t, &table, want)
				}
			}
			checkTable(t, &table, want)
		})
	}
}

func TestASearchEndsInATableWhereEveryGroupHasOverflowed(t *testing.T) {
	var table table
	table.resize(20)
	for g := range table.groups {
		table.groups[g] += oneOverflow
	}
	if table.find(1) != nil {
		t.Error("found an id in an empty table")
	}
}

func TestRemovingKeysUndoesTheirOverflows(t *testing.T) {
	var table table
	random := rand.New(rand.NewPCG(1, 0))
	for table.resize(200); table.keys < table.capacity; {
		table.insert(random.Uint64(), new(algo.State))
	}
	overflowed := func(g group) bool { return g.overflows() > 0 }
	if !slices.ContainsFunc(table.groups, overflowed) {
		t.Fatal("no group overflowed")
	}
	if table.removeRecovered(algo.Moment{}); slices.ContainsFunc(table.groups, overflowed) || table.keys != 0 {
		t.Errorf("%d keys are left, in groups %x", table.keys, table.groups)
	}
}
