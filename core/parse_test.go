package core_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"regexp"
	"strconv"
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
			`"100/min"`, "'100/min'", "“100/min”", "‘100/min’", "`100/min`", "«100/min»", "「100/min」", `"100/1min."`, "100/60s.",
			"100次/分钟", "100 次 / 分", "100次每分钟", "每分钟100次", "每分钟最多 100 个请求。", "100次／分鐘", "100回/分", "100/060s",
		}},
		{core.SlidingWindow(10, s), []string{"10r/s", "10-S", "10/sec", "10rps", "10 QPS", "10/1000ms", "10次/秒", "每秒10次"}},
		{core.SlidingWindow(100, 5*m), []string{"100/5min.", "100 per 5 mins. ", "100次/5分钟", "每5分钟100次"}},
		{core.SlidingWindow(5, h), []string{"5次/小时", "5次/1个小时", "5 an hour."}},
		{core.SlidingWindow(5, 36*h), []string{"5/1d 12h", "5/1.5天", "5次/1天12小时"}},
		{core.SlidingWindow(100, 30*s), []string{"100/30s", "100 per 30 seconds", "100/0.5m", "100/.5 min"}},
		{core.SlidingWindow(10000, 24*h), []string{"10,000/day", "10 000 per day", "10_000-D", "10k/d", "1e4/24h", "10'000/day", "10’000/day", "1万次/天", "每日10,000次"}},
		{core.SlidingWindow(1500, 90*m), []string{"1.5k/1h30m", "1500 per 1 hour 30 minutes", "1500/1.5h"}},
		{core.SlidingWindow(5, 14*24*h).Slices(14), []string{"5 per 2 weeks, slices=14"}},
		{core.SlidingLog(5, 15*m).Ban(h), []string{"sliding_log 5/15min ban=1h", "5 per 15 minutes, sliding window log, ban 1 hour", `sliding-log "5/15m" ban="1h".`}},
		{core.TokenBucket(10, s), []string{"token-bucket\n10/s", "token-bucket:\r\n  10/s\r\n", "10/s\ntoken-bucket", "token-bucket=10/s"}},
		{core.TokenBucket(10, s).MaxWait(0).Ban(90 * m), []string{"token-bucket 10/s max-wait=0 ban=1h 30m"}},
		{core.TokenBucket(10, s).Burst(1000).Queue(4).MaxWait(1500 * ms), []string{
			"token bucket 10/s burst 1,000 queue 4 max wait 1.5s", "10/s, TokenBucket, Burst: 1000; Queue: 4; MaxWait: 1500ms",
			"token-bucket 10 tokens per second with burst of 1k, queue=4 and max_wait=1.5 seconds",
		}},
		{core.LeakyBucket(2, s).Queue(0).WarmUp(4 * s).MaxWait(0), []string{"leaky 2/s queue=0 warmup=4s maxwait=0"}},
		{core.TokenBucket(3, s/3), nil},
		{core.TokenBucket(3, ms+1).MaxWait(1500), nil},
		{core.FixedWindow(5, h).Aligned(time.UTC), []string{"fixed 5/h aligned", "fixed-window 5/hour aligned utc", "fixed 5/h aligned=GMT+0"}},
		{core.FixedWindow(5, 24*h).Aligned(zone(t, "Asia/Shanghai")), []string{"fixed window 5/day aligned Asia/Shanghai", "fixed 5/day zone=Asia/Shanghai aligned"}},
		{core.Calendar(10000, core.Month, time.UTC), []string{"calendar 10000/month", "10,000 per month calendar", "calendar 10000/month start_day=01"}},
		{core.Calendar(10000, core.Month, time.UTC).StartDay(17), []string{"calendar 10,000/month zone=UTC start-day=17", "calendar 10k/mo, Start Day 17"}},
		{core.Calendar(7, core.Week, zone(t, "America/New_York")), []string{"calendar 7/week tz=america/new_york", "CALENDAR 7/WEEK ZONE=AMERICA/NEW_YORK"}},
		{core.Calendar(7, core.Day, time.FixedZone("IST", 19800)), []string{"calendar 7/day zone=UTC+5:30", "calendar 7/1d time zone: +0530"}},
		{core.Calendar(7, core.Day, zone(t, "America/Port-au-Prince")), nil},
		{core.Calendar(7, core.Day, time.Local), nil},
		{core.Concurrency(10).MaxWait(2 * s), []string{"10 concurrent, max-wait 2s", "Concurrency(10) max-wait=2s"}},
		{core.All(core.SlidingWindow(10, s), core.SlidingWindow(500, h)), []string{"10/s, 500/h", "10/s and 500/hour", "10/s\r\n500/h", "10/s + 500/h", "10/s,500/h"}},
		{core.All(core.SlidingWindow(10, s), core.TokenBucket(9, m).Burst(3)), []string{"10/s, token bucket 9/min burst 3", "10/s; 9/min token-bucket burst=3",
			"10/s; burst=3 token-bucket 9/min", "10/s, token-bucket burst=3 9/min", "10/s; burst=3, token-bucket, 9/min"}},
		{core.All(core.SlidingWindow(10, s).Ban(h), core.SlidingWindow(100, m)), []string{"10/s ban=1h, 100/min", "10/s, ban=1h; 100/min"}},
		{core.All(core.FixedWindow(2, m), core.FixedWindow(9, h)), []string{"fixed 2/min, fixed 9/h", "2/min fixed and 9/h fixed"}},
		{core.All(core.FixedWindow(2, m), core.SlidingWindow(9, h)), []string{"fixed 2/min; 9/h", "2/min fixed, 9/h"}},
		{core.All(core.Concurrency(4), core.SlidingWindow(10, s)), []string{"concurrency 4, 10/s", "4 concurrent and 10/s"}},
		{core.All(core.Calendar(9, core.Month, time.UTC), core.SlidingWindow(10, s)), []string{"calendar 9/month, 10/s"}},
		{core.All(core.TokenBucket(1, s).Burst(5), core.FixedWindow(9, h)), []string{"token-bucket 1/s\nburst=5\nfixed 9/h"}},
		{core.TokenBucket(100, m).Burst(50), []string{"token-bucket burst=50 100/min"}},
		{core.Unlimited(), []string{"No Limit", " UNLIMITED\n", `"unlimited".`}},
		{core.Adaptive(), []string{"Adaptive()", "adaptive priority=normal"}},
		{core.Adaptive().Priority(core.High), []string{"adaptive priority=high", "ADAPTIVE, Priority: High", "adaptive\npriority high\n"}},
		{core.Adaptive().Priority(core.Low), []string{`adaptive (priority="low")`}},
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
	"100/month":                          `"calendar 100/month" or "100/30d"`,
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
	"100/1h-30m":                         `"-30m" belongs to no`,
	"concurrency 5/s":                    "no period",
	"calendar 5/hour":                    "aligned",
	"calendar 5/day zone=Mars/Base":      "unknown time zone",
	"leaky 1/s; leaky 5/m":               "queues",
	"calendar 5/day zone":                "zone has no value",
	"calendar 5/day zone:":               "zone has no value",
	"1000 100/min":                       "one number or two",
	"1234,567/h":                         "one number or two",
	"1,000 000/h":                        "one number or two",
	"100/30 ban=1h":                      `"100/30s ban=1h" or "100/30m ban=1h"`,
	"5/1h30":                             "30 has no unit",
	"5/min ban=2 months":                 `"5/min ban=60d"`,
	"adaptive ban=1h":                    "stands alone",
	"10/s; adaptive":                     "stands alone",
	"10/s priority=high":                 "stands alone",
	"adaptive priority=urgent":           `"urgent" is not a priority`,
	"unlimited; 10/s":                    "cannot be combined",
	"10/s 100/min":                       `"10/s ; 100/min"`,

	"5/15m 30m":        `"30m" belongs to no rate or setting; write "5/15m ban=30m" or "5/15m max-wait=30m"`,
	"10/1s 5m":         `"5m" belongs to no`,
	"5/15m30m":         `"30m" belongs to no`,
	"5/15m 1h":         `"1h" belongs to no`,
	"5/1h 90 minutes":  `"90 minutes" belongs to no`,
	"5/min 30s":        `"30s" belongs to no`,
	"5/15m, 1h":        `"1h" belongs to no`,
	"5/min ban=5m 10m": `"10m" belongs to no`,

	"fixed-window 200 per day, 50 per hour":     `"fixed-window 200/day; sliding-window 50/hour" or "fixed-window 200/day; fixed-window 50/hour"`,
	"10/s, 100/min, ban=1h":                     `"sliding-window 10/second; sliding-window 100/minute ban=1h" or "sliding-window 10/second ban=1h; sliding-window 100/minute ban=1h"`,
	"10/s and 100/min ban=1h":                   "one rate or for several",
	"10/s; 100/min; ban=1h":                     "one rate or for several",
	"10/s, ban=1h, 100/min":                     "one rate or for several",
	"max-wait=1s 10/s, 100/min":                 "one rate or for several",
	"200/day + 50/hour (fixed window)":          "one rate or for several",
	"fixed-window\n200/day\n50/hour":            "one rate or for several",
	"fixed-window (200/day; 50/hour)":           "one rate or for several",
	"1/s, fixed 50/h, 200/day":                  "one rate or for several",
	"calendar 5/day, calendar 9/month tz=UTC+8": "one rate or for several",
	"calendar 5/day, 9/month":                   `"calendar 5/day, calendar 9/month"`,

	"60,100":     `"token-bucket 60/minute burst=100"`,
	"60,1":       `"60/1m"`,
	"10,000":     `"10,000/minute"`,
	"-1":         `write "unlimited"`,
	"-1/min":     `write "unlimited"`,
	"0":          `"unlimited" or "no-access"`,
	"0 requests": `"unlimited" or "no-access"`,
	"off":        `"unlimited" or "no-access"`,
	"Blocked":    `write "no-access"`,

	strings.Repeat("1/s;", 1<<18): "at most 1024 bytes",
}

func TestParseNamesTheCause(t *testing.T) {
	for text, want := range wrongTexts {
		_, err := core.Parse(text)
		mentions(t, err, want)
		checkAdvice(t, err)
	}
}

var quoted = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)

// checkAdvice checks that Parse accepts every text that its error tells the user to write.
func checkAdvice(t *testing.T, err error) {
	t.Helper()
	message := fmt.Sprint(err)
	outsideQuotes := quoted.ReplaceAllStringFunc(message, func(q string) string { return strings.Repeat("_", len(q)) })
	start := strings.Index(outsideQuotes, "; write ")
	if start < 0 {
		return
	}
	texts := quoted.FindAllString(message[start:], -1)
	if texts == nil {
		t.Errorf("%q advises nothing", err)
	}
	for _, text := range texts {
		text, _ = strconv.Unquote(text)
		if _, again := core.Parse(text); again != nil {
			t.Errorf("%q gives advice that fails: %v", err, again)
		}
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
		checkAdvice(t, err)
		if err != nil || len(p.String()) > 1024 {
			return
		}
		if again, err := core.Parse(p.String()); err != nil || again.String() != p.String() {
			t.Fatalf("%q prints as %q, which reads as %q, %v", text, p, again, err)
		}
		if p.IsAdaptive() {
			return
		}
		lim := limiter(t, p, core.WithStore(core.NewMemory(core.WithMaxBytes(4<<10)), "x"))
		if d, err := lim.Peek(t.Context(), "k"); !d.Allowed && p.String() != "no-access" {
			t.Fatalf("%q refuses an unused key: %+v, %v", p, d, err)
		}
	})
}
