package core_test

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"golang.org/x/time/rate"

	"github.com/ratelimit/ratelimit/core"
)

func mentions(t *testing.T, err error, words ...string) {
	t.Helper()
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) {
			t.Errorf("the error is %q, which lacks %q", err, word)
		}
	}
}

func TestErrorsNameTheirCause(t *testing.T) {
	const s = time.Second
	for want, p := range map[string]core.Policy{
		"zero value":             {},
		"count is 0":             core.FixedWindow(0, s),
		"count is -1":            core.Concurrency(-1),
		"count is 1000000000001": core.FixedWindow(1e12+1, 24*time.Hour),
		"period is 60ns":         core.SlidingWindow(1, 60),
		"period is 0s":           core.TokenBucket(1, 0).Burst(3),
		"period is 8808h":        core.LeakyBucket(1, 367*24*time.Hour),
		"1000000000 a second":    core.TokenBucket(1e9+1, s),
		"at most 100000":         core.SlidingLog(100_001, s),
		"burst is 0":             core.TokenBucket(1, s).Burst(0),
		"queue is -1":            core.LeakyBucket(1, s).Queue(-1),
		"slices is 0":            core.SlidingWindow(1, s).Slices(0),
		"no burst setting":       core.FixedWindow(1, s).Burst(2).Ban(s),
		"no queue setting":       core.All(core.TokenBucket(1, s), core.TokenBucket(9, time.Hour)).Queue(2),
		"no warm-up setting":     core.TokenBucket(1, s).WarmUp(s),
		"must divide 24h":        core.FixedWindow(1, 7*time.Hour).Aligned(time.UTC),
		"zone is nil":            core.Calendar(1, core.Day, nil),
		"calendar unit is 9":     core.Calendar(1, 9, time.UTC),
		"start day is 0":         core.Calendar(1, core.Month, time.UTC).StartDay(0),
		"start day is 32":        core.Calendar(1, core.Month, time.UTC).StartDay(32),
		"no start-day setting":   core.Calendar(1, core.Week, time.UTC).StartDay(1),
		"max-wait is -1s":        core.FixedWindow(1, s).MaxWait(-s),
		"ban is 0s":              core.FixedWindow(1, s).Ban(0),
		"over 100 years":         core.TokenBucket(1, 24*time.Hour).Burst(1e6),
		"have queues":            core.All(core.LeakyBucket(1, s), core.TokenBucket(1, s).Queue(1)),
		"no ban setting":         core.Adaptive().Ban(s).Priority(core.High),
		"no max-wait setting":    core.Adaptive().MaxWait(0),
		"no slices setting":      core.Adaptive().Slices(2),
		"cannot include":         core.All(core.Adaptive()),
		"no priority setting":    core.Concurrency(1).Priority(core.High),
		"priority is 2":          core.Adaptive().Priority(2),
		"has no policies":        core.All(),
		"policy is the zero":     core.All(core.Unlimited(), core.Policy{}),
		"rate of 0":              core.FromRate(0, 1),
		"rate of NaN":            core.FromRate(rate.Limit(math.NaN()), 1),
	} {
		_, err := core.New(p)
		mentions(t, err, want)
	}

	_, err := core.New(core.TokenBucket(0, 0).Ban(-1), core.WithStore(nil, ""))
	mentions(t, err, "count is 0", "period is 0s", "ban is -1ns", "store is nil", "WithStore is empty")
	_, err = core.NewGroup([]string{"a", "a", ""}, core.WithStore((*core.Memory)(nil), "x"), core.WithObserver(nil))
	mentions(t, err, `two rules are named "a"`, "rule 2 has no name", "store is nil", "observer is nil")
}

func TestAPolicyIsImmutable(t *testing.T) {
	p := core.TokenBucket(1, time.Second)
	core.All(p.Burst(5), p).Ban(time.Hour).MaxWait(time.Second)
	if p.String() != "token-bucket 1/second" {
		t.Errorf("it became %v", p)
	}
}

func TestNamedPolicies(t *testing.T) {
	if d, err := limiter(t, core.Unlimited()).AllowN(t.Context(), "k", math.MaxInt); !d.Allowed || err != nil {
		t.Errorf("Unlimited: got %+v, %v", d, err)
	}
	for _, p := range []core.Policy{core.NoAccess(), core.All(core.Unlimited(), core.NoAccess())} {
		if d, err := limiter(t, p).AllowN(t.Context(), "k", 0); d.Allowed || !errors.Is(err, core.ErrNoAccess) {
			t.Errorf("NoAccess: got %+v, %v", d, err)
		}
	}
}

func TestFromRate(t *testing.T) {
	for limit, want := range map[rate.Limit]string{
		rate.Inf:                    "unlimited",
		10:                          "token-bucket 10/second burst=5",
		0.5:                         "token-bucket 30/minute burst=5",
		rate.Every(time.Second / 3): "token-bucket 3/second burst=5",
		rate.Every(7 * time.Second): "token-bucket 1/7s burst=5",
	} {
		if got := core.FromRate(limit, 5).String(); got != want {
			t.Errorf("%v: got %q, want %q", limit, got, want)
		}
	}
}

func TestSameCounts(t *testing.T) {
	// The policies in a row share their counts, and those in different rows do not.
	rows := [][]string{
		{"10/min", "500/60s slices=3 ban=1h max-wait=1s"},
		{"10/hour"},
		{"sliding-log 10/min"},
		{"fixed 10/min"},
		{"fixed 10/min aligned", "fixed 20/min aligned=GMT+0"},
		{"token-bucket 10/min", "token-bucket 99/min burst=5 queue=2"},
		{"leaky-bucket 10/min"},
		{"leaky-bucket 10/min warm-up=1s", "leaky-bucket 10/min warm-up=9s"},
		{"calendar 1/month", "calendar 9/month start-day=1"},
		{"calendar 1/month start-day=17"},
		{"calendar 1/month zone=UTC+8"},
		{"concurrency 1", "concurrency 9"},
		{"10/min; 10/hour", "99/hour; 5/min"},
		{"10/min; 20/min"},
		{"unlimited", "no-access"},
		{"adaptive", "adaptive priority=low"},
	}
	rowOf := make(map[string]int)
	for i, row := range rows {
		for _, text := range row {
			rowOf[text] = i
		}
	}
	parse := func(text string) core.Policy {
		p, err := core.Parse(text)
		if err != nil {
			t.Fatal(err)
		}
		return p
	}
	for a := range rowOf {
		for b := range rowOf {
			if got := parse(a).SameCounts(parse(b)); got != (rowOf[a] == rowOf[b]) {
				t.Errorf("%q and %q: got %v", a, b, got)
			}
		}
	}
	for _, invalid := range []core.Policy{{}, core.SlidingWindow(0, time.Minute)} {
		if invalid.SameCounts(invalid) || core.Unlimited().SameCounts(invalid) {
			t.Errorf("%q has an error, and no counts to share", invalid)
		}
	}
}

func TestIsAdaptive(t *testing.T) {
	high := core.Adaptive().Priority(core.High)
	if !high.IsAdaptive() || high.String() != "adaptive priority=high" || core.Unlimited().IsAdaptive() || (core.Policy{}).IsAdaptive() {
		t.Errorf("only %q should be adaptive", high)
	}
}

// Built policies are remembered in a table that is smaller than this.
func TestEachOfManyPoliciesKeepsItsSettings(t *testing.T) {
	for range 2 {
		for n := range 10_000 {
			want := fmt.Sprintf("calendar %d/month zone=UTC start-day=%d", n/30+1, n%30+2)
			if got := core.Calendar(n/30+1, core.Month, time.UTC).StartDay(n%30 + 2).String(); got != want {
				t.Fatalf("got %q, want %q", got, want)
			}
		}
	}
}
