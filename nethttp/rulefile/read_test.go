package rulefile_test

import (
	"encoding/binary"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/ratelimit/ratelimit/internal/harness"
	"github.com/ratelimit/ratelimit/keyfuncs"
	"github.com/ratelimit/ratelimit/nethttp/rulefile"
)

const sampleAsRead = `everyone: match "", key [ip], limit "sliding-window 100/minute", overrides map[], counts [], cost 0, dry-run false, suffix ""
login: match "POST /login", key [ip route], limit "sliding-log 5/15m ban=1h", overrides map[], counts [401], cost 0, dry-run false, suffix ""
plan: match "", key [account], limit "calendar 10000/month zone=UTC", overrides map[acme:calendar 500000/month zone=UTC], counts [], cost 0, dry-run false, suffix ""
search: match "GET /search", key [account], limit "token-bucket 100/second", overrides map[], counts [], cost 5, dry-run true, suffix ""
`

// sampleForms returns the sample file as people and programs write it.
func sampleForms(t testing.TB) map[string]string {
	data, err := os.ReadFile("testdata/limits.yaml")
	harness.Must(t, err)
	sample := strings.ReplaceAll(string(data), "\r\n", "\n")
	wide, err := binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune("\ufeff"+sample)))
	harness.Must(t, err)
	json := `{
	"rules": [
		{"name":"everyone","key":"ip","limit":"100\/minute"},
		{"name": "login", "match": ["POST \/login"], "key": ["ip", "route"], "limit": "sliding-log 5/15m ban=1h", "counts": [401]},
		{"name": "plan", "key": "account", "limit": "calendar 10,000/month", "overrides": {"\u0061cme": "calendar 500,000/month"}},
		{"name": "search", "match": "GET /search", "key": "account", "limit": "token-bucket 100/s", "cost": 5, "dryRun": true}
	],
	"skip": ["/\ud83d\ude00"], "proxies": null
}`
	return map[string]string{
		"plain":        sample,
		"BOM and CRLF": "\ufeff" + strings.ReplaceAll(sample, "\n", "\r\n"),
		"UTF-16":       string(wide),
		"markers":      "---\n" + sample + "---\n# the end\n",
		"case and spacing": strings.NewReplacer("rules:", "Rules :", "key: ip", "KEY:   IP  ", "dry-run: true", "Dry_Run: YES", "POST /", "post   /",
			"account", "' Account '", "401", `"401"`, "100/minute", "“100 Per Minute”").Replace(sample),
		"merges": strings.NewReplacer("name: plan\n    key: account", "name: plan\n    <<: &paid {key: account, limit: 1/s}",
			"/search\n    key: account", "/search\n    <<: [*paid]").Replace(sample),
		"JSON":              json,
		"JSON from Windows": "\ufeff" + strings.ReplaceAll(json, "\n", "\r\n"),
	}
}

func TestEveryFormOfAFileReadsTheSame(t *testing.T) {
	for name, text := range sampleForms(t) {
		if got, err := rulefile.Describe([]byte(text), keys); got != sampleAsRead {
			t.Errorf("%s: got %v\n%s", name, err, got)
		}
	}
}

func TestValuesAreReadAsTyped(t *testing.T) {
	for text, want := range map[string]string{
		oneRule("key: [header: x-api-key, 'Cookie: Sid', query:Key]", "limit: 1/s"):                         "key [header:X-Api-Key cookie:Sid query:Key]",
		oneRule("key: ip", "limit: [1/s, 9/hour]"):                                                          `"sliding-window 1/second; sliding-window 9/hour"`,
		oneRule("key: ip", "limit: |", "  1/s", "  9/hour"):                                                 `"sliding-window 1/second; sliding-window 9/hour"`,
		oneRule("key: ip", "limit: 1/s", "counts: [401-403, 429]"):                                          "counts [401 402 403 429]",
		oneRule("key: ip", "limit: 1/s", "counts: 5XX"):                                                     "counts [500 501 ",
		oneRule("key: ip", "limit: 1/s", "match: ['put, patch /a', GET, /b%20c]"):                           `match "PUT|PATCH /a, GET, /b c"`,
		oneRule("key: ip", "limit: leaky 5/s", "cost: 5"):                                                   "cost 5",
		oneRule("key: ip", "limit: adaptive priority=low"):                                                  `"adaptive priority=low"`,
		oneRule("key: account", "limit: 1/s", "overrides: {007: unlimited, no: unlimited, 1e3: unlimited}"): "map[007:unlimited 1e3:unlimited no:unlimited]",
	} {
		got, err := rulefile.Describe([]byte(text), keys)
		contains(t, fmt.Sprint(got, err), want)
	}
}

const manyErrors = `proxies: [10.0.0.0/33]
skip: [healthz]
rule: []
rules:
  - name: a
    key: acount
    limit: 100/month
    burst: 5
  - name: a
    match: POTS /login
    key: ip
    counts: [4011]
    cost: 0
    dry-run: maybe
`

func TestEveryErrorIsReportedWithItsLineAndFix(t *testing.T) {
	lines := strings.Split(fmt.Sprint(rulefile.Check(newFile(t, manyErrors), keys)), "\n")[1:]
	wants := [][]string{
		{"line 1:", "not a network", `"10.0.0.0/8"`},
		{"line 2:", `"healthz"`, `like "/login"`},
		{"line 3:", `"rule" is not a field`, "proxies, skip, rules"},
		{"line 6:", `"acount" is not a key`, "cookie:NAME, account"},
		{"line 7:", `"calendar 100/month"`},
		{"line 8:", `"burst" is not a field`},
		{"line 9:", "has no limit", `"limit: 100/minute"`},
		{"line 9:", `line 5 is also named "a"`},
		{"line 10:", `"POTS /login"`},
		{"line 12:", `"4011" is not a status`},
		{"line 13:", "1 or more"},
		{"line 14:", "true or false"},
	}
	if len(lines) != len(wants) {
		t.Fatalf("got %d errors, want %d:\n%s", len(lines), len(wants), strings.Join(lines, "\n"))
	}
	for i, want := range wants {
		contains(t, lines[i], append(want, "limits.yaml, line")...)
	}
}

func repeat(n int, format string) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, format, i, i+1)
	}
	return text.String()
}

func badFiles() [][2]string {
	valid := func(fields ...string) string {
		return oneRule(append([]string{"key: ip", "limit: 10/s"}, fields...)...)
	}
	override := func(key, clients string) string { return oneRule("key: "+key, "limit: 1/s", "overrides: "+clients) }
	queues := func(a, b string) string {
		return oneRule("key: ip", "limit: leaky 1/s", a) + "  - {name: b, key: ip, limit: leaky 1/s, " + b + "}"
	}
	return [][2]string{
		{"", "the file is empty"},
		{"# nothing\n---\n", "the file is empty"},
		{"rules:", "there are no rules"},
		{"- name: a", "line 1: the file needs fields"},
		{"rules: [a]", "line 1: a rule needs fields"},
		{valid() + "---\n" + valid(), "line 5: a second document"},
		{valid("key: host"), "line 5: key is given twice"},
		{valid("match: header: x"), "line 5: the YAML is not valid"},
		{valid("match: *api", "cost: 2"), "line 5: the YAML is not valid"},
		{valid("match: /caf\xe9", "cost: 2"), "line 5: the YAML is not valid"},
		{"```yaml\n" + valid(), "line 1: the YAML is not valid"},
		{valid("match: !not /a"), "line 5: the tag !not"},
		{valid("match:"), "line 5: match has no value"},
		{valid("match: []"), "line 5: match is an empty list"},
		{valid("match: {path: /a}"), "line 5: match has a list or fields"},
		{valid("match: /a, /b"), "write several as a list"},
		{valid("match: /a,/b"), "write several as a list"},
		{valid("match: /login POST"), "more after its path"},
		{valid("match: /api/*"), "not a plain path"},
		{valid("match: /users/:id"), "not a plain path"},
		{valid("match: /users/{id}"), "not a plain path"},
		{valid("match: /a?b=c"), "not a plain path"},
		{valid("match: https://example.com/a"), "does not begin with a method or a slash"},
		{valid("counts: []"), "counts is an empty list"},
		{valid("counts: 403-401"), "not a status"},
		{valid("cost: 1.5"), "whole number"},
		{valid("cost: 11"), "line 4: \"sliding-window 10/second\" can never admit the rule's cost of 11"},
		{valid("cost: 5", "overrides: {192.0.2.1: 99/s; 4/h}"), "lower the cost to 4"},
		{valid("header-suffix: a b"), "letters, digits and dashes"},
		{valid("overrides: [a]"), "a line for each client"},
		{oneRule("key: ip", "limit: off"), `"unlimited" or "no-access"`},
		{oneRule("key: ip", "limit: [adaptive, 1/s]"), "line 4: core.All cannot include"},
		{oneRule("key: ip, route", "limit: 1/s"), "[ip, route]"},
		{oneRule("key: 'header:'", "limit: 1/s"), "not a key"},
		{oneRule("key: []", "limit: 1/s"), "key is an empty list"},
		{override("global", "{a: 2/s}"), "no clients to override"},
		{override("ip", "{acme: 2/s}"), "not an address"},
		{override("ip", "{10.0.0.0/8: 2/s}"), "not a network"},
		{override("ip", "{'2001:db8::/48': 2/s}"), "not a network"},
		{override("ip", "{'2001:db8::1': 2/s, '2001:DB8::/64': 3/s}"), "already has an override on line 5"},
		{override("route", "{/a: 2/s}"), `"GET /users/{id}"`},
		{override("method", "{post: 2/s}"), "in capitals"},
		{override("[account, ip]", "{acme: 2/s}"), "write 2, with commas"},
		{override("account", "{acme: }"), "an override has no value"},
		{"proxies: {header: X-Real-IP}\n" + valid(), "line 1: any client could send this header"},
		{"proxies: {hops: 0}\n" + valid(), "1 or more"},
		{"proxies: {trust: [10.0.0.0/8]}\n" + valid(), "networks, header, hops"},
		{queues("cost: 1", "match: /a"), "line 6: this rule and the one on line 2 both have a queue"},
		{queues("match: GET /api/", "match: HEAD /api/a"), "both have a queue"},
		{queues("match: /a", "match: /b, cost: 0"), "errors:\nlimits.yaml, line 6: cost"},

		{valid() + strings.Repeat("#", 1<<20), "larger than 1 MiB"},
		{"rules: " + strings.Repeat("[", 17) + strings.Repeat("]", 17), "nested more than 16 deep"},
		{strings.Repeat("[", 1<<20), "max depth"},
		{"rules: &a [*a]", "refers to itself"},
		{"a0: &a0 [x]\n" + repeat(12, "a%[2]d: &a%[2]d ["+strings.Repeat("*a%[1]d,", 50)+"]\n"), "aliases expanded"},
		{"a: &a " + strings.Repeat("x", 1<<19) + "\nskip: [*a, *a]", "aliases expanded"},
		{"rules:\n" + repeat(1001, "- {name: r%d, key: ip, limit: %d/s}\n"), "line 1002: from here on there are more than 1000 rules"},
		{valid() + "skip:\n" + repeat(1001, "- /%d/%d\n"), "more than 1000 entries"},
		{override("account", "\n"+repeat(10_000, "      c%d: calendar %d/day zone=Nowhere\n")), "reading stopped after 100 errors"},
	}
}

func TestBadFilesNameTheCause(t *testing.T) {
	for _, c := range badFiles() {
		if _, err := rulefile.Describe([]byte(c[0]), keys); !strings.Contains(fmt.Sprint(err), c[1]) {
			t.Errorf("%.200q: got %.500v, want %q", c[0], err, c[1])
		}
	}
}

func TestErrorsDoNotRepeatAClientsKey(t *testing.T) {
	err := rulefile.Check(newFile(t, oneRule("key: account", "limit: 1/s", "overrides:", "  sk-secret: 5", "  sk-secret: 5/s")), keys)
	if contains(t, fmt.Sprint(err), "line 6", "line 7"); strings.Contains(fmt.Sprint(err), "sk-secret") {
		t.Error(err)
	}
}

func TestCheck(t *testing.T) {
	const sample = "testdata/limits.yaml"
	harness.Must(t, rulefile.Check(sample, keys))
	harness.Must(t, rulefile.Check(newFile(t, oneRule("key: account", "limit: 1/s", "overrides:")+repeat(20_000, "      customer-%d: %d/s\n")), keys))
	contains(t, fmt.Sprint(rulefile.Check(sample, nil)), "add it to rulefile.Keys")
	contains(t, fmt.Sprint(rulefile.Check("testdata/none.yaml", nil)), "cannot read the rule file")
	contains(t, fmt.Sprint(rulefile.Check("testdata", nil)), "not a regular file")
	contains(t, fmt.Sprint(rulefile.Check(sample, rulefile.Keys{"account": nil, "IP": keyfuncs.IP(), "a:b": keyfuncs.IP()})),
		`Keys["account"] is nil`, `"IP" in rulefile.Keys is already in use`, "has a colon")
}

func TestTheFilesInTheDocsAreValid(t *testing.T) {
	page, err := os.ReadFile("../../docs/rule-file.md")
	harness.Must(t, err)
	blocks := regexp.MustCompile("(?s)```yaml\r?\n(.*?)```").FindAllStringSubmatch(string(page), -1)
	if len(blocks) == 0 {
		t.Fatal("the page has no YAML")
	}
	for _, block := range blocks {
		if !strings.Contains(block[1], "rules:") {
			block[1] += perHour(1)
		}
		harness.Must(t, rulefile.Check(newFile(t, block[1]), keys))
	}
}

func FuzzRuleFile(f *testing.F) {
	for _, text := range sampleForms(f) {
		f.Add(text)
	}
	for _, c := range badFiles() {
		f.Add(c[0][:min(len(c[0]), 300)])
	}
	f.Add(manyErrors)
	f.Fuzz(func(t *testing.T, text string) {
		if _, err := rulefile.Describe([]byte(text), keys); err != nil {
			return
		}
		// The reader has found every error that the guard could, and its rules can decide a request.
		a := startApp(t, newFile(t, text))
		if w := a.send("POST /login", "X-Account: acme"); w.Code >= 500 {
			t.Fatalf("got %d: %s", w.Code, a.takeLog())
		}
	})
}
