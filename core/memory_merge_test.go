package core_test

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/internal/harness"
)

// The keys fit in the store only if their runs are merged.
func TestASmallStoreMergesAndKeepsEveryUnit(t *testing.T) {
	const period, requests = time.Minute, 20_000
	for _, policy := range []core.Policy{core.SlidingLog(600, period), core.SlidingWindow(600, period).Slices(200)} {
		for budget := 4 << 10; budget <= 12<<10; budget += 2 << 10 {
			type charge struct {
				at     time.Duration
				units  int
				ticket *core.Ticket
			}
			var now time.Duration
			var open []*charge
			charges, random := make([][]*charge, budget/160), rand.New(rand.NewPCG(uint64(budget), 0))
			store, advance := steppedMemory(core.WithMaxBytes(budget))
			group, err := core.NewGroup([]string{"only"}, core.WithStore(store, "x"))
			harness.Must(t, err)

			for range requests {
				step, key, cost := time.Duration(random.IntN(20_000))*time.Microsecond, random.IntN(len(charges)), 1+random.IntN(5)
				advance(step)
				now += step
				v, err := group.Admit(t.Context(), core.Claim{Policy: policy, Key: strconv.Itoa(key), Cost: cost, Adjustable: true})
				if harness.Must(t, err); v.Allowed {
					c := &charge{now, cost, v.Ticket}
					charges[key], open = append(charges[key], c), append(open, c)
				}
				usedWithin := func(d time.Duration) (units int) {
					for _, c := range charges[key] {
						if now-c.at < d {
							units += c.units
						}
					}
					return units
				}
				if least, most := usedWithin(period), usedWithin(2*period); v.Used < least || v.Used > most {
					t.Fatalf("%v in %d bytes: used %d, want %d to %d; %+v", policy, budget, v.Used, least, most, store.Stats())
				}
				if len(open) > 300 { // one of them gets a refund
					i := random.IntN(len(open))
					c := open[i]
					open, c.units = slices.Delete(open, i, i+1), random.IntN(c.units+1)
					harness.Must(t, c.ticket.SetCost(0, c.units))
					harness.Must(t, c.ticket.Close(t.Context()))
				}
			}
		}
	}
}
