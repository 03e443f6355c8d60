package core_test

import (
	"encoding/json"
	"flag"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/ratelimit/ratelimit/core"
)

func zone(t testing.TB, name string) *time.Location {
	t.Helper()
	loaded, err := time.LoadLocation(name)
	if err != nil {
		t.Fatal(err)
	}
	return loaded
}

type spelling struct {
	policy core.Policy
	texts  []string
}

func spellings(t testing.TB) []spelling {
	const s, m, h = time.Second, time.Minute, time.Hour
	return []spelling{
		{core.SlidingWindow(100, m), []string{
			"100/minute", "100 per min", "100/m", "100r/m", "100-M", "100/60s", "100 / 1 minute", " 100\tPER\u00a0Minute\r\n",
			"100 requests per minute", "100 req/min.", "100 a minute", "100 every 60 seconds", "100 rpm", "100 in 1m",
			"sliding window: 100/min", "100/min (sliding)", "SlidingWindow(100/min)", "\ufeff１００／ｍｉｎ", "100–M", "100/minutes;",
		}},
		{core.SlidingWindow(10, s), []string{"10r/s", "10-S", "10/sec", "10rps", "10 QPS", "10/1000ms"}},
		{core.SlidingWindow(100, 30*s), []string{"100/30s", "100 per 30 seconds", "100/0.5m", "100/.5 min"}},
		{core.SlidingWindow(10000, 24*h), []string{"10,000/day", "10 000 per day", "10_000-D", "10k/d", "1e4/24h", "10'000/day"}},
		{core.SlidingWindow(1500, 90*m), []string{"1.5k/1h30m", "1500 per 1 hour 30 minutes", "1500/1.5h"}},
		{core.SlidingWindow(5, 14*24*h).Slices(14), []string{"5 per 2 weeks, slices=14"}},
		{core.SlidingLog(5, 15*m).Ban(h), []string{"sliding_log 5/15min ban=1h", "5 per 15 minutes, sliding window log, ban 1 hour"}},
		{core.TokenBucket(10, s).Burst(1000).Queue(4).MaxWait(1500 * ms), []string{
			"token bucket 10/s burst 1,000 queue 4 max wait 1.5s", "10/s, TokenBucket, Burst: 1000; Queue: 4; MaxWait: 1500ms",
			"token-bucket 10 tokens per second with burst of 1k, queue=4 and max_wait=1.5 seconds",
		}},
		{core.LeakyBucket(2, s).Queue(0).WarmUp(4 * s).MaxWait(0), []string{"leaky 2/s queue=0 warmup=4s maxwait=0"}},
		{core.TokenBucket(3, s/3), nil},
		{core.TokenBucket(3, ms+1).MaxWait(1500), nil},
		{core.FixedWindow(5, h).Aligned(time.UTC), []string{"fixed 5/h aligned", "fixed-window 5/hour aligned utc", "fixed 5/h aligned=GMT+0"}},
		{core.FixedWindow(5, 24*h).Aligned(zone(t, "Asia/Shanghai")), []string{"fixed window 5/day aligned Asia/Shanghai", "fixed 5/day zone=Asia/Shanghai aligned"}},
		{core.Calendar(10000, core.Month, time.UTC), []string{"calendar 10000/month", "10,000 per month calendar"}},
		{core.Calendar(7, core.Week, zone(t, "America/New_York")), []string{"calendar 7/week tz=america/new_york", "CALENDAR 7/WEEK ZONE=AMERICA/NEW_YORK"}},
		{core.Calendar(7, core.Day, time.FixedZone("IST", 19800)), []string{"calendar 7/day zone=UTC+5:30", "calendar 7/1d time zone: +0530"}},
		{core.Calendar(7, core.Day, zone(t, "America/Port-au-Prince")), nil},
		{core.Calendar(7, core.Day, time.Local), nil},
		{core.Concurrency(10).MaxWait(2 * s), []string{"10 concurrent, max-wait 2s", "Concurrency(10) max-wait=2s"}},
		{core.All(core.SlidingWindow(10, s), core.SlidingWindow(500, h)), []string{"10/s, 500/h", "10/s and 500/hour", "10/s\r\n500/h", "10/s + 500/h", "10/s,500/h"}},
		{core.All(core.SlidingWindow(10, s), core.TokenBucket(9, m).Burst(3)), []string{"10/s, token bucket 9/min burst 3", "10/s; 9/min token-bucket burst=3",
			"10/s; burst=3 token-bucket 9/min", "10/s, token-bucket burst=3 9/min", "10/s; burst=3, token-bucket, 9/min"}},
		{core.TokenBucket(100, m).Burst(50), []string{"token-bucket burst=50 100/min"}},
		{core.Unlimited(), []string{"No Limit", " UNLIMITED\n"}},
		{core.NoAccess(), []string{"no access", "NoAccess"}},
	}
}

func TestParseReadsWhatPeopleType(t *testing.T) {
	for _, c := range spellings(t) {
		for _, text := range append(c.texts, c.policy.String()) {
			if got, err := core.Parse(text); err != nil || got.String() != c.policy.String() {
				t.Errorf("%q: got %q, %v; want %q", text, got, err, c.policy)
			}
		}
	}
}

var wrongTexts = map[string]string{
	"":                                   "empty",
	"100":                                "no period",
	"100/30":                             "30 has no unit",
	"100/fortnight":                      `"fortnight" is not a unit`,
	"100/month":                          "calendar 1000/month",
	"100/year":                           "365d",
	"0/s":                                "count is 0",
	"-5/s":                               "count is -5",
	"0.5/s":                              "1/2s",
	"1.000/min":                          "fraction or thousands",
	"1,5/s":                              "fraction or thousands",
	"5/1,5s":                             "fraction or thousands",
	"5/1.000s":                           "fraction or thousands",
	"1m/day":                             "millions or minutes",
	"99999999999999999999/s":             "too large",
	"1/9999999999999h":                   "too long",
	"1/400d":                             "366 days",
	"10r/s burst=20":                     "token-bucket",
	"token-bucket 10/s brust=20":         `"brust=20"`,
	"token-bucket 10/s burst=2 burst=3":  "twice",
	"token-bucket":                       "no rate",
	"5/min ban=15":                       "15 has no unit",
	"calendar 5/day tz=UTC+8 zone=UTC-5": "twice",
	"10/s token-bucket 60/min":           "semicolon",
	"100/1h-30m":                         "semicolon",
	"concurrency 5/s":                    "no period",
	"calendar 5/hour":                    "aligned",
	"calendar 5/day zone=Mars/Base":      "unknown time zone",
	"leaky 1/s; leaky 5/m":               "queues",
	strings.Repeat("1/s;", 1<<18):        "at most 1024 bytes",
}

func TestParseNamesTheCause(t *testing.T) {
	for text, want := range wrongTexts {
		_, err := core.Parse(text)
		mentions(t, err, want)
	}
}

func TestAPolicyIsTextInFlagsJSONAndYAML(t *testing.T) {
	const text, want = "Token Bucket 10/s, burst 50", "token-bucket 10/second burst=50"
	var flagged, fromJSON, fromYAML struct{ Limit core.Policy }
	flags := flag.NewFlagSet("", flag.ContinueOnError)
	flags.TextVar(&flagged.Limit, "limit", core.Unlimited(), "")
	for _, err := range []error{
		flags.Parse([]string{"-limit", text}),
		json.Unmarshal([]byte(`{"limit": "`+text+`"}`), &fromJSON),
		yaml.Unmarshal([]byte("limit: "+text), &fromYAML),
	} {
		if err != nil {
			t.Error(err)
		}
	}
	for _, read := range []struct{ Limit core.Policy }{flagged, fromJSON, fromYAML} {
		if written, err := json.Marshal(read); err != nil || string(written) != `{"Limit":"`+want+`"}` {
			t.Errorf("got %s, %v", written, err)
		}
	}
	_, err := json.Marshal(core.FixedWindow(0, time.Second))
	mentions(t, err, "count is 0")
}

func FuzzParse(f *testing.F) {
	for _, c := range spellings(f) {
		for _, text := range append(c.texts, c.policy.String()) {
			f.Add(text)
		}
	}
	for text := range wrongTexts {
		f.Add(text[:min(len(text), 100)])
	}
	f.Fuzz(func(t *testing.T, text string) {
		p, err := core.Parse(text)
		if err != nil || len(p.String()) > 1024 {
			return
		}
		if again, err := core.Parse(p.String()); err != nil || again.String() != p.String() {
			t.Fatalf("%q prints as %q, which reads as %q, %v", text, p, again, err)
		}
		lim := limiter(t, p, core.WithStore(core.NewMemory(core.WithMaxBytes(4<<10)), "x"))
		if d, err := lim.Peek(t.Context(), "k"); !d.Allowed && p.String() != "no-access" {
			t.Fatalf("%q refuses a rested key: %+v, %v", p, d, err)
		}
	})
}
