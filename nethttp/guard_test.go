package nethttp_test

import (
	"bytes"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/keyfuncs"
	"github.com/ratelimit/ratelimit/nethttp"
)

var (
	once = core.FixedWindow(1, time.Hour)
	ok   = http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})
)

func TestNewNamesEveryError(t *testing.T) {
	leaky, ip := core.LeakyBucket(1, time.Second), keyfuncs.IP()
	_, err := nethttp.New([]nethttp.Rule{
		{Name: "a", Policy: core.TokenBucket(0, time.Second), Key: ip},
		{Name: "a", Policy: leaky},
		{Policy: leaky, Key: ip},
		{Name: "d", Key: ip, HeaderSuffix: "a b"},
		{Name: "e", Policy: once, PolicyFor: func(*http.Request) (core.Policy, error) { return once, nil }, Key: ip},
	}, nethttp.WithStore(nil, "x"), nethttp.Skip(nil), nethttp.WithHeaders(9), nethttp.OnRefused(nil), nil)
	for _, want := range []string{
		"count is 0", `two rules are named "a"`, "has no Key", "rule 2 has no name", `rule "d": the policy is the zero value`,
		"both Policy and PolicyFor", "each have a queue", "store is nil", "Skip is nil", "WithHeaders(9)", "OnRefused is nil", "an option is nil",
		`suffix "a b"`,
	} {
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("the error lacks %q:\n%v", want, err)
		}
	}
}

func TestWrongArgumentsPanicAtStartUp(t *testing.T) {
	for want, construct := range map[string]func(){
		"count is 0":        func() { nethttp.Limit(core.FixedWindow(0, time.Second), keyfuncs.IP()) },
		`"/static/"`:        func() { nethttp.Paths("/static/*") },
		"from keyfuncs.IP":  func() { nethttp.Clients(keyfuncs.Host(), "10.0.0.0/8") },
		`"10/8" is not a n`: func() { nethttp.Clients(keyfuncs.IP(), "10/8") },
	} {
		func() {
			defer func() {
				if got := fmt.Sprint(recover()); !strings.Contains(got, want) {
					t.Errorf("got %q, which lacks %q", got, want)
				}
			}()
			construct()
		}()
	}
}

func statuses(app http.Handler, method string, targets ...string) string {
	var got []int
	for _, target := range targets {
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, target, nil)
		r.Method = method
		app.ServeHTTP(w, r)
		got = append(got, w.Code)
	}
	return fmt.Sprint(got)
}

func TestRouteOnAServeMux(t *testing.T) {
	var log bytes.Buffer
	limit := func(options ...nethttp.Option) func(http.Handler) http.Handler {
		return nethttp.Limit(once, keyfuncs.Route(), append(options, nethttp.WithLogger(slog.New(slog.NewTextHandler(&log, nil))))...)
	}
	serving := func(handler http.Handler, patterns ...string) *http.ServeMux {
		mux := http.NewServeMux()
		for _, pattern := range patterns {
			mux.Handle(pattern, handler)
		}
		return mux
	}
	mux := serving(ok, "GET /a/{id}", "/b", "/tree/{id}/")
	hidden := http.HandlerFunc(mux.ServeHTTP)
	for name, app := range map[string]http.Handler{
		"inside": serving(limit()(ok), "GET /a/{id}", "/b"),
		"nested": limit()(serving(mux, "/")),
		"named":  limit(nethttp.WithRouter(mux))(hidden),
	} {
		if got := statuses(app, http.MethodGet, "/a/1", "/a/2", "/b"); got != "[200 429 200]" {
			t.Errorf("%s: got %s", name, got)
		}
	}
	if got := statuses(limit()(mux), http.MethodConnect, "/tree/1", "/tree/2"); got != "[307 429]" {
		t.Errorf("redirected CONNECTs: got %s", got)
	}
	if got := statuses(limit()(hidden), http.MethodGet, "/b"); got != "[500]" || !strings.Contains(log.String(), "nethttp.WithRouter") {
		t.Errorf("a hidden mux: got %s, and the log is %q", got, &log)
	}
}

func TestQueuesThatMeetOnARequestAreAnError(t *testing.T) {
	leaky := core.LeakyBucket(1, time.Hour)
	guard, err := nethttp.New([]nethttp.Rule{
		{Name: "a", Policy: leaky, Key: keyfuncs.Global(), When: nethttp.Paths("/a", "/both")},
		{Name: "b", Policy: leaky, Key: keyfuncs.Global(), When: nethttp.Paths("/b", "/both")},
	}, nethttp.WithLogger(slog.New(slog.DiscardHandler)))
	if err != nil {
		t.Fatal(err)
	}
	if got := statuses(guard.Handler(ok), http.MethodGet, "/both", "/a", "/b", "/a"); got != "[500 200 200 429]" {
		t.Errorf("got %s", got)
	}
}

type bareWriter http.Header

func (w bareWriter) Header() http.Header       { return http.Header(w) }
func (bareWriter) Write(p []byte) (int, error) { return len(p), nil }
func (bareWriter) WriteHeader(int)             {}

func TestAllocationsPerRequest(t *testing.T) {
	for peer, most := range map[string]float64{"203.0.113.9:1": 1, "[2001:db8::1]:1": 2} {
		for _, p := range []core.Policy{core.TokenBucket(1e6, time.Second), once} {
			app := nethttp.Limit(p, keyfuncs.IP())(ok)
			w, r := bareWriter{}, httptest.NewRequest(http.MethodGet, "/", nil)
			r.RemoteAddr = peer
			if got := testing.AllocsPerRun(1000, func() { clear(w); app.ServeHTTP(w, r) }); got > most {
				t.Errorf("%v from %s: %v allocations", p, peer, got)
			}
		}
	}
}

func TestTheWriterIsWrappedOnlyToCountByOutcome(t *testing.T) {
	w := httptest.NewRecorder()
	nethttp.Limit(core.Concurrency(1), keyfuncs.IP(), nethttp.WithDecision())(http.HandlerFunc(func(got http.ResponseWriter, _ *http.Request) {
		if got == w {
			got.WriteHeader(http.StatusNoContent)
		}
	})).ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
	if w.Code != http.StatusNoContent {
		t.Error("the handler did not get the server's own writer")
	}
}

func TestARefusalKeepsItsStatusHoweverItIsWritten(t *testing.T) {
	for name, write := range map[string]func(http.ResponseWriter){
		"Write":       func(w http.ResponseWriter) { fmt.Fprint(w, "slow down") },
		"WriteString": func(w http.ResponseWriter) { _, _ = io.WriteString(w, "slow down") },
		"Flush":       func(w http.ResponseWriter) { _ = http.NewResponseController(w).Flush() },
	} {
		respond := nethttp.OnRefused(func(w http.ResponseWriter, _ *http.Request, _ nethttp.Refusal) { write(w) })
		if got := statuses(nethttp.Limit(once, keyfuncs.IP(), respond)(ok), http.MethodGet, "/", "/"); got != "[200 429]" {
			t.Errorf("%s: got %s", name, got)
		}
	}
}

func TestNewRefusesTooManyPolicies(t *testing.T) {
	rules := make([]nethttp.Rule, 100)
	for i := range rules {
		rules[i] = nethttp.Rule{Name: fmt.Sprint(i), Policy: core.All(slices.Repeat([]core.Policy{once}, 50)...), Key: keyfuncs.IP()}
	}
	if _, err := nethttp.New(rules); !strings.Contains(fmt.Sprint(err), "5000 policies in all; the most is 1000") {
		t.Errorf("got %v", err)
	}
}

func TestOuterMiddlewareStillSeesThePatternAndTheForm(t *testing.T) {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /a/{id}", func(_ http.ResponseWriter, r *http.Request) { _ = r.ParseForm() })
	r := httptest.NewRequest(http.MethodGet, "/a/1?x=y", nil)
	nethttp.Limit(once, keyfuncs.Func(keyfuncs.IP().Key))(mux).ServeHTTP(httptest.NewRecorder(), r)
	if r.Pattern != "GET /a/{id}" || r.Form.Get("x") != "y" {
		t.Errorf("got %q and %v", r.Pattern, r.Form)
	}
}

func TestQueuesThatMeetOnlyThroughDoubtAreBothCounted(t *testing.T) {
	leaky := core.LeakyBucket(1, time.Hour)
	guard, err := nethttp.New([]nethttp.Rule{
		{Name: "below", Policy: leaky, Key: keyfuncs.Global(), When: nethttp.Paths("/users/")},
		{Name: "list", Policy: leaky, Key: keyfuncs.Global(), When: nethttp.Paths("/users")},
	})
	if err != nil {
		t.Fatal(err)
	}
	if got := statuses(guard.Handler(ok), http.MethodGet, "/users", "/users/1", "/USERS"); got != "[200 429 429]" {
		t.Errorf("got %s", got)
	}
}
