package admin

import (
	"context"
	"encoding/json"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/internal/harness"
	"github.com/ratelimit/ratelimit/keyfuncs"
	"github.com/ratelimit/ratelimit/nethttp"
)

type userKey struct{}

var user = keyfuncs.User(userKey{})

func anyone(*http.Request) bool { return true }

// A rig is a guard and its page.
type rig struct {
	*testing.T
	guard *nethttp.Guard
	page  http.Handler
	log   strings.Builder
	// seen is all that the page has answered.
	seen strings.Builder
}

func newRig(t *testing.T, rules []nethttp.Rule, options ...nethttp.Option) *rig {
	r := &rig{T: t}
	var err error
	r.guard, err = nethttp.New(rules, append(options, nethttp.WithLogger(slog.New(slog.NewTextHandler(&r.log, nil))))...)
	harness.Must(t, err)
	r.page = Handler(anyone, r.guard)
	return r
}

func one(policy core.Policy, key keyfuncs.Key) []nethttp.Rule {
	return []nethttp.Rule{{Name: "only", Policy: policy, Key: key}}
}

// visit sends one request as a client, who has that name as its user and in every kind of credential.
func (r *rig) visit(name string) int {
	req := httptest.NewRequestWithContext(context.WithValue(r.Context(), userKey{}, name), http.MethodGet, "/", nil)
	req.Header.Set("X-Key", name)
	req.Header.Set("Cookie", "key="+name)
	req.URL.RawQuery = "key=" + name
	w := httptest.NewRecorder()
	r.guard.Handler(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})).ServeHTTP(w, req)
	return w.Code
}

func (r *rig) expect(name string, statuses ...int) {
	r.Helper()
	for i, want := range statuses {
		if got := r.visit(name); got != want {
			r.Fatalf("%.40s, try %d: got %d, want %d", name, i+1, got, want)
		}
	}
}

// call sends a request to the page, with pairs of header names and values. The body is a form.
func (r *rig) call(want int, method, target, body string, header ...string) *httptest.ResponseRecorder {
	r.Helper()
	req, w := httptest.NewRequest(method, target, strings.NewReader(body)), httptest.NewRecorder()
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	for i := 0; i < len(header); i += 2 {
		req.Header.Set(header[i], header[i+1])
	}
	r.page.ServeHTTP(w, req)
	if r.seen.WriteString(w.Header().Get("Location") + w.Body.String()); w.Code != want {
		r.Fatalf("%s %s %.200s: got %d, want %d: %.300s", method, target, body, w.Code, want, w.Body)
	}
	return w
}

// html returns a page, which must have been written to its end.
func (r *rig) html(target string) string {
	r.Helper()
	text := r.call(200, "GET", target, "").Body.String()
	r.contains(text, "</html>")
	return text
}

func (r *rig) status() (s status) {
	r.Helper()
	harness.Must(r, json.Unmarshal(r.call(200, "GET", "/?format=json", "").Body.Bytes(), &s))
	return s
}

func (r *rig) rule() ruleStatus { return r.status().Guards[0].Rules[0] }

// act posts a form about the rule "only", and returns the client in the JSON answer.
func (r *rig) act(form string) *clientStatus {
	r.Helper()
	var out output
	harness.Must(r, json.Unmarshal(r.call(200, "POST", "/", "rule=only&"+form, "Accept", "application/json").Body.Bytes(), &out))
	return out.Client
}

func (r *rig) contains(text string, wants ...string) {
	r.Helper()
	for _, want := range wants {
		if !strings.Contains(text, want) {
			r.Errorf("%q is not in:\n%s", want, strings.Replace(text, style, "", 1))
		}
	}
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	if t.Helper(); got != want {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}
