package local

import (
	"strconv"
	"testing"
	"time"

	"github.com/ratelimit/ratelimit/core/backend"
	"github.com/ratelimit/ratelimit/core/redisstore/internal/script"
)

var (
	hundredAnHour = &backend.Limit{Algorithm: backend.FixedWindow, Size: 100, Period: 3600e6}
	scope         = backend.NewScope("api", "rule")
)

func newView() *View {
	return NewView(NewClock(func() time.Time { return time.Unix(1_800_000_000, 0) }), 10e6)
}

func record(v *View, sent Mark, name string, count script.Count) {
	count.FullAfter = 3600e6
	item := script.Item{Check: backend.Check{Limit: hundredAnHour, Cost: 1}, Name: name, Count: count}
	v.Record([]*script.Call{{Items: []script.Item{item}}}, sent)
}

func usedIn(v *View, name string) (used int64) {
	v.update(name, func(e *entry) { used = e.Used })
	return used
}

func TestRepliesThatArriveOutOfOrder(t *testing.T) {
	v := newView()
	sent := v.Mark()
	for _, step := range []struct {
		at, used, want int64
	}{{20, 5, 5}, {10, 9, 5}, {20, 4, 5}, {20, 6, 6}, {30, 2, 2}} {
		if record(v, sent, "k", script.Count{At: step.at, Used: step.used}); usedIn(v, "k") != step.want {
			t.Errorf("after %+v, the use is %d", step, usedIn(v, "k"))
		}
	}
	if record(v, v.Mark(), "k", script.Count{At: 1, Used: 1}); usedIn(v, "k") != 1 {
		t.Error("a call that was sent later must win, even if Redis's clock went back")
	}
}

func TestAFullViewKeepsTheKeysThatMatter(t *testing.T) {
	const important, maxViewKeys = 1000, viewShards * keysPerShard
	v := newView()
	for i := range important {
		record(v, v.Mark(), "used "+strconv.Itoa(i), script.Count{Used: 90})
	}
	for i := range 2 * maxViewKeys {
		record(v, v.Mark(), strconv.Itoa(i), script.Count{Used: 1})
	}
	held, kept := 0, int64(0)
	for i := range v.shards {
		held += len(v.shards[i].entries)
	}
	for i := range important {
		kept += usedIn(v, "used "+strconv.Itoa(i)) / 90
	}
	if held != maxViewKeys || kept < important*99/100 {
		t.Errorf("it holds %d keys, and %d of the important ones", held, kept)
	}
}

func take(f *Fallback, limit *backend.Limit, name string, cost int64) {
	f.Decide(backend.Take, []backend.Check{{Scope: scope, Limit: limit, Key: name, Cost: cost}}, []string{name}, false)
}

func TestAFullLedgerKeepsTheLargestDebts(t *testing.T) {
	const keys = maxLedgerRecords * 3 / 4
	f := NewFallback(newView(), 1, nil)
	take(f, hundredAnHour, "large", 90)
	for i := range keys {
		take(f, hundredAnHour, strconv.Itoa(i), 1)
	}
	owing, payments := len(f.Owing()), f.TakePayments(nil, "large")
	if f.ledger.records > maxLedgerRecords+1 || int64(owing)+f.Stats().Evicted != keys+1 || len(payments) != 1 {
		t.Errorf("%d records, %d keys owing, %d dropped, payments %+v", f.ledger.records, owing, f.Stats().Evicted, payments)
	}
}

func TestALogHasFewChargesAndPaidOnesAreFreed(t *testing.T) {
	now := time.Unix(1_800_000_000, 0)
	f := NewFallback(NewView(NewClock(func() time.Time { return now }), 10e6), 1, nil)
	log := &backend.Limit{Algorithm: backend.SlidingLog, Size: 1e6, Period: 3600e6, Slice: 1}
	for range 7200 {
		now = now.Add(time.Second)
		take(f, log, "k", 1)
	}
	payments, units := f.TakePayments(nil, "k"), int64(0)
	for _, p := range payments {
		units += p.Item().Cost
		f.Resolve(p, Applied, 1)
	}
	if len(payments) > chargesPerPeriod+1 || units < 3600 || units > 3600+3600/chargesPerPeriod+1 {
		t.Errorf("%d payments for %d units", len(payments), units)
	}
	if f.ForgetPaid(); f.ledger.records != 0 || f.ledger.accounts != nil {
		t.Errorf("%d records are left", f.ledger.records)
	}
}

func TestAPaymentIsSentAgainOnlyIfItSurelyDidNotRun(t *testing.T) {
	for outcome, want := range map[Outcome]int{Applied: 0, Unknown: 0, NotApplied: 1} {
		f := NewFallback(newView(), 1, nil)
		take(f, hundredAnHour, "k", 3)
		payment := f.TakePayments(nil, "k")[0]
		if again := f.TakePayments(nil, "k"); len(again) > 0 {
			t.Errorf("sent again while in flight: %+v", again)
		}
		f.Resolve(payment, outcome, 1)
		if again := f.TakePayments(nil, "k"); len(again) != want {
			t.Errorf("after outcome %d, it sends %+v", outcome, again)
		}
	}
}
