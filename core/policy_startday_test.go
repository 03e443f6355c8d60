package core_test

import (
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/core/backend"
	"github.com/ratelimit/ratelimit/core/redisstore"
	"github.com/ratelimit/ratelimit/internal/harness"
	"github.com/ratelimit/ratelimit/internal/redistest"
)

func TestStartDayRenewsTheQuota(t *testing.T) {
	stores := map[string]func(*testing.T, func() time.Time) core.Store{
		"memory": func(_ *testing.T, now func() time.Time) core.Store { return core.NewMemory(core.WithClock(now)) },
		"redis": func(t *testing.T, now func() time.Time) core.Store {
			return redisstore.New(redistest.Any(t), redisstore.WithClock(now), redisstore.WithTimeout(time.Minute))
		},
	}
	for _, c := range []struct {
		zone     string
		day      int
		renewals []string
	}{
		{"UTC", 17, []string{"2027-11-17T00:00:00Z", "2027-12-17T00:00:00Z", "2028-01-17T00:00:00Z"}},
		{"UTC", 31, []string{"2027-01-31T00:00:00Z", "2027-02-28T00:00:00Z", "2027-03-31T00:00:00Z", "2027-04-30T00:00:00Z", "2027-05-31T00:00:00Z"}},
		{"Asia/Shanghai", 30, []string{"2028-01-30T00:00:00+08:00", "2028-02-29T00:00:00+08:00", "2028-03-30T00:00:00+08:00"}},
		{"Europe/Berlin", 29, []string{"2027-02-28T00:00:00+01:00", "2027-03-29T00:00:00+02:00", "2027-04-29T00:00:00+02:00"}},
		// On this 11 September the clock went from 24:00 to 01:00.
		{"America/Santiago", 11, []string{"2022-08-11T00:00:00-04:00", "2022-09-11T01:00:00-03:00", "2022-10-11T00:00:00-03:00"}},
	} {
		for name, newStore := range stores {
			t.Run(name+" "+c.renewals[0], func(t *testing.T) {
				var clock atomic.Int64
				store := newStore(t, func() time.Time { return time.UnixMicro(clock.Load()) })
				lim := limiter(t, core.Calendar(1, core.Month, zone(t, c.zone)).StartDay(c.day), core.WithStore(store, "api"))
				allowAt := func(at time.Time) core.Decision {
					clock.Store(at.UnixMicro())
					d, err := lim.Allow(t.Context(), "acme")
					harness.Must(t, err)
					return d
				}
				renewals := make([]time.Time, len(c.renewals))
				for i, text := range c.renewals {
					harness.Must(t, renewals[i].UnmarshalText([]byte(text)))
				}
				for i, end := range renewals[1:] {
					if d := allowAt(renewals[i]); !d.Allowed || d.Degraded || d.ResetAfter != end.Sub(renewals[i]) {
						t.Errorf("at %v: got %+v, want a new quota until %v", renewals[i], d, end)
					}
					if d := allowAt(end.Add(-time.Microsecond)); d.Allowed || d.RetryAfter != time.Microsecond {
						t.Errorf("just before %v: got %+v, want a refusal for 1µs", end, d)
					}
				}
			})
		}
	}
}

func TestEveryStartDayEndsWhereACalendarSays(t *testing.T) {
	for startDay := 1; startDay <= 31; startDay++ {
		grid := backend.Grid{Zone: time.UTC, StartDay: startDay}
		var end time.Time
		for date := time.Date(2029, 2, 1, 0, 0, 0, 0, time.UTC); date.Year() > 2026; date = date.AddDate(0, 0, -1) {
			if got := grid.End(date.UnixMicro()); !end.IsZero() && got != end.UnixMicro() {
				t.Fatalf("day %d at %v: got %v, want %v", startDay, date, time.UnixMicro(got).UTC(), end)
			}
			if isLast := date.AddDate(0, 0, 1).Day() == 1; date.Day() == startDay || (isLast && date.Day() < startDay) {
				end = date
			}
		}
	}
}

// These names are a stored format.
func TestStartDayIsPartOfTheCountsName(t *testing.T) {
	client := redistest.Any(t)
	store := redisstore.New(client, redisstore.WithTimeout(time.Minute))
	for _, day := range []int{1, 17} {
		_, err := limiter(t, core.Calendar(1, core.Month, time.UTC).StartDay(day), core.WithStore(store, "api")).Allow(t.Context(), "acme")
		harness.Must(t, err)
	}
	names, err := client.Keys(t.Context(), "*:cal:*").Result()
	harness.Must(t, err)
	for i, name := range names {
		_, names[i], _ = strings.Cut(name, "}:")
	}
	slices.Sort(names)
	if want := []string{"cal:month-17@UTC", "cal:month@UTC"}; !slices.Equal(names, want) {
		t.Errorf("got %q, want %q", names, want)
	}
}
