package main

import (
	"bufio"
	"context"
	"encoding/base64"
	"fmt"
	"iter"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/ratelimit/ratelimit/_examples/internal/web"
	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/core/redisstore"
	"github.com/ratelimit/ratelimit/internal/harness"
	"github.com/ratelimit/ratelimit/internal/redistest"
)

func TestMain(m *testing.M) {
	gin.SetMode(gin.ReleaseMode)
	os.Exit(m.Run())
}

const password = "the operators' password"

var asOperator = []string{"Authorization", "Basic " + base64.StdEncoding.EncodeToString([]byte("operator:"+password))}

// A fleet is two replicas on one Redis and one rule file. Their clock starts on 15 March 2027, and the test moves it.
type fleet struct {
	*testing.T
	a, b     web.Site
	ruleFile string
	elapsed  atomic.Int64
}

func startFleet(t *testing.T) *fleet {
	t.Parallel()
	f, server := &fleet{T: t, ruleFile: filepath.Join(t.TempDir(), "limits.yaml")}, redistest.Start(t)
	f.limitAddresses("1,000,000/day")
	now := func() time.Time {
		return time.Date(2027, time.March, 15, 0, 0, 0, 0, time.UTC).Add(time.Duration(f.elapsed.Load()))
	}
	for _, site := range []*web.Site{&f.a, &f.b} {
		store := redisstore.New(server.Client(), redisstore.WithClock(now), redisstore.WithTimeout(time.Minute))
		app, err := newGateway(t.Context(), config{store: store, ruleFile: f.ruleFile, password: password, model: quickModel})
		harness.Must(t, err)
		*site = web.Start(t, app)
	}
	return f
}

// quickModel repeats the prompt at once. After the word "stall" it waits until the client hangs up.
func quickModel(ctx context.Context, prompt string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for word := range strings.FieldsSeq(prompt) {
			if !yield(word) {
				return
			} else if word == "stall" {
				<-ctx.Done()
				return
			}
		}
	}
}

func (f *fleet) advance(d time.Duration) { f.elapsed.Add(int64(d)) }

func (f *fleet) limitAddresses(limit string) {
	text := fmt.Sprintf("rules:\n  - name: address\n    key: ip\n    limit: %s\n", limit)
	harness.Must(f, os.WriteFile(f.ruleFile+".new", []byte(text), 0o600))
	harness.Must(f, os.Rename(f.ruleFile+".new", f.ruleFile))
}

// complete asks for a completion that uses twice that many words in tokens.
func (f *fleet) complete(site web.Site, status int, account string, words, maxTokens int) web.Reply {
	f.Helper()
	body := fmt.Sprintf(`{"prompt":%q,"max_tokens":%d}`, strings.Repeat("a ", words), maxTokens)
	return site.Expect(status, "POST", "/v1/completions", body, "Authorization", "Bearer sk-"+account)
}

func usageOf(site web.Site, account string) web.Reply {
	return site.Send("GET", "/v1/usage", "", "Authorization", "Bearer sk-"+account)
}

func pageOf(site web.Site) string {
	return site.Expect(200, "GET", "/limits/", "", asOperator...).Body
}

// useUpTheMonth has acme use its 10,000 tokens, on both replicas.
func (f *fleet) useUpTheMonth() (last web.Reply) {
	f.Helper()
	for _, site := range []web.Site{f.a, f.b, f.a, f.b, f.a} {
		last = f.complete(site, 200, "acme", 1000, 1000)
		f.advance(time.Minute)
	}
	return last
}

func contains(t *testing.T, text string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(text, want) {
			t.Errorf("%q is not in %q", want, text)
		}
	}
}

func hasHeaders(t *testing.T, reply web.Reply, pairs ...string) {
	t.Helper()
	for pair := range slices.Chunk(pairs, 2) {
		if got := reply.Header.Get(pair[0]); got != pair[1] {
			t.Errorf("%s is %q, want %q", pair[0], got, pair[1])
		}
	}
}

func TestRequestsAMinute(t *testing.T) {
	f := startFleet(t)
	for range 15 {
		f.complete(f.a, 200, "acme", 1, 1)
		f.complete(f.b, 200, "acme", 1, 1)
	}
	refused := f.complete(f.a, 429, "acme", 1, 1)
	contains(t, refused.Body, `{"error":"rate_limit_exceeded","limit":"requests"}`)
	hasHeaders(t, refused, "Retry-After", "2", "X-RateLimit-Remaining-Requests", "0", "X-RateLimit-Remaining-Tokens", "3940")
	f.complete(f.b, 200, "globex", 1, 1)
	f.advance(2 * time.Second)
	f.complete(f.b, 200, "acme", 1, 1)
	f.a.Expect(401, "GET", "/metrics", "")
	contains(t, f.a.Expect(200, "GET", "/metrics", "", asOperator...).Body, `limiter="plans",outcome="refused",rule="requests"} 1`)
}

func TestTokensAreSettledAfterTheStream(t *testing.T) {
	f := startFleet(t)
	reply := f.complete(f.a, 200, "acme", 50, 2950)
	hasHeaders(t, reply, "X-RateLimit-Remaining-Tokens", "1000", "X-RateLimit-Remaining-Month", "7000")
	contains(t, reply.Body, `{"total_tokens":100}`)
	contains(t, usageOf(f.b, "acme").Body, `"used":100}`)
	contains(t, f.complete(f.b, 429, "acme", 1, 4000).Body, "request_too_large")

	// While a stream runs, the other replica counts all that it may use.
	ctx, hangUp := context.WithCancel(t.Context())
	defer hangUp()
	r, err := http.NewRequestWithContext(ctx, http.MethodPost, f.a.URL+"/v1/completions", strings.NewReader(`{"prompt":"stall a b c d","max_tokens":2995}`))
	harness.Must(t, err)
	r.Header.Set("Authorization", "Bearer sk-acme")
	stream, err := f.a.Client().Do(r)
	harness.Must(t, err)
	defer stream.Body.Close()
	first, _ := bufio.NewReader(stream.Body).ReadString('\n')
	contains(t, first, "event:token")
	contains(t, f.complete(f.b, 429, "acme", 1, 1000).Body, `"limit":"tokens"`)

	hangUp()
	harness.Eventually(t, "the five words and one token are settled", func() bool { return strings.Contains(usageOf(f.b, "acme").Body, `"used":106}`) })
	hasHeaders(t, f.complete(f.b, 200, "acme", 1, 2999), "X-RateLimit-Remaining-Tokens", "894")
}

func TestEachCustomersMonthStartsOnItsBillingDay(t *testing.T) {
	f := startFleet(t)
	contains(t, f.useUpTheMonth().Header.Get("X-Quota-Warning"), "less than a tenth")
	refused := f.complete(f.b, 429, "acme", 1, 1)
	contains(t, refused.Body, "insufficient_quota")
	hasHeaders(t, refused, "Retry-After", fmt.Sprint(2*86400-5*60))
	contains(t, usageOf(f.a, "acme").Body, `{"estimate":false,"limit":10000,"renews":"2027-03-17T00:00:00Z","used":10000}`)
	f.complete(f.a, 200, "globex", 5, 5)

	f.advance(48 * time.Hour)
	hasHeaders(t, f.complete(f.a, 200, "acme", 5, 5), "X-Quota-Warning", "")
	contains(t, usageOf(f.b, "acme").Body, `"renews":"2027-04-17T00:00:00Z","used":10}`)
	contains(t, usageOf(f.b, "globex").Body, `"renews":"2027-04-01T00:00:00Z","used":10}`)

	f.advance(20 * 24 * time.Hour)
	f.complete(f.a, 200, "initech", 5, 5)
	contains(t, usageOf(f.b, "initech").Body, `"renews":"2027-04-30T00:00:00Z"`) // April has no 31st
}

func TestTheRuleFileIsEditedUnderLoad(t *testing.T) {
	f := startFleet(t)
	var admitted atomic.Int64
	var limits [2]atomic.Value
	var load sync.WaitGroup
	ctx, stop := context.WithCancel(t.Context())
	defer load.Wait()
	defer stop()
	for i, site := range []web.Site{f.a, f.b, f.a, f.b} {
		load.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(2 * time.Millisecond) {
				reply := usageOf(site, "globex")
				if limits[i%2].Store(reply.Header.Get("X-RateLimit-Limit")); reply.Status == 200 {
					admitted.Add(1)
				} else if reply.Status != 429 {
					t.Errorf("got %+v", reply)
				}
			}
		})
	}
	bothHave := func(limit string) {
		t.Helper()
		harness.Eventually(t, "both replicas have the limit "+limit, func() bool { return limits[0].Load() == limit && limits[1].Load() == limit })
	}
	bothHave("1000000")
	f.limitAddresses("lots")
	harness.Eventually(t, "the page shows the error", func() bool { return strings.Contains(pageOf(f.b), "the last good ones stay in force") })
	bothHave("1000000")
	f.limitAddresses("10/day")
	bothHave("10")
	f.limitAddresses("900,000/day")
	bothHave("900000")
	stop()
	load.Wait()
	hasHeaders(t, usageOf(f.a, "globex"), "X-RateLimit-Remaining", fmt.Sprint(900_000-admitted.Load()-1)) // no count was lost
}

func TestAChangeOnOnePageHoldsOnTheOtherReplica(t *testing.T) {
	f := startFleet(t)
	f.useUpTheMonth()
	f.complete(f.b, 429, "acme", 1, 1)
	f.complete(f.b, 200, "globex", 1, 1)

	const topUp = "action=override&rule=month&value=acme&policy=calendar+25,000/month+zone=UTC+start-day=17&for=2d&reason=invoice+4711"
	f.a.Expect(401, "POST", "/limits/", topUp)
	contains(t, f.a.Expect(200, "POST", "/limits/", topUp, asOperator...).Body, "The override is set.")
	contains(t, f.a.Expect(200, "POST", "/limits/", "action=block&rule=requests&value=globex&for=4h&reason=leaked+key", asOperator...).Body, "is blocked.")
	time.Sleep(2 * time.Second)
	hasHeaders(t, f.complete(f.b, 200, "acme", 5, 5), "X-RateLimit-Limit-Month", "25000", "X-RateLimit-Remaining-Month", "14990")
	contains(t, usageOf(f.b, "acme").Body, `"limit":25000`)
	contains(t, f.complete(f.b, 403, "globex", 1, 1).Body, "access_denied")
	contains(t, pageOf(f.b), "invoice 4711", "leaked key")

	f.b.Expect(200, "POST", "/limits/", "action=clear&rule=requests&value=globex", asOperator...)
	time.Sleep(2 * time.Second)
	f.complete(f.a, 200, "globex", 1, 1)
}

// runConsole returns the gateway of "make console" after d of its traffic. It needs fake time.
func runConsole(t *testing.T, d time.Duration) http.Handler {
	app, err := newGateway(t.Context(), config{store: core.NewMemory(), ruleFile: "limits.yaml", password: password, model: repeatPrompt})
	harness.Must(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), d)
	defer cancel()
	makeTraffic(ctx, app)
	return app
}

// askDirectly sends a form to the page, or gets the page if there is none.
func askDirectly(app http.Handler, query, form string) *httptest.ResponseRecorder {
	r, w := httptest.NewRequest(http.MethodPost, "/limits/"+query, strings.NewReader(form)), httptest.NewRecorder()
	if form == "" {
		r.Method = http.MethodGet
	}
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	r.SetBasicAuth("operator", password)
	app.ServeHTTP(w, r)
	return w
}

func TestTheConsolesTrafficMeetsEveryRule(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		page := askDirectly(runConsole(t, 5*time.Minute), "", "").Body.String()
		contains(t, askDirectly(runConsole(t, time.Second), "", "").Body.String(), ">203.0.113.9<", ">203.0.113.200<")
		if contains(t, page, ">203.0.113.9<", ">203.0.113.200<", ">hooli<", ">initech<", ">acme<"); strings.Contains(page, "No client has been refused") {
			t.Error("a rule has refused nobody")
		}
	})
}
