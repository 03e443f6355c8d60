package rulefile_test

import (
	"cmp"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/ratelimit/ratelimit/internal/harness"
	"github.com/ratelimit/ratelimit/keyfuncs"
	"github.com/ratelimit/ratelimit/nethttp"
	"github.com/ratelimit/ratelimit/nethttp/rulefile"
)

var keys = rulefile.Keys{"account": keyfuncs.Header("X-Account")}

// oneRule returns a file with a rule named "a", which has these fields too.
func oneRule(fields ...string) string {
	return "rules:\n  - name: a\n    " + strings.Join(fields, "\n    ") + "\n"
}

func newFile(t testing.TB, content string) string {
	path := filepath.Join(t.TempDir(), "limits.yaml")
	harness.Must(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func replaceFile(t testing.TB, path, content string) {
	harness.Must(t, os.WriteFile(path+".new", []byte(content), 0o600))
	harness.Must(t, os.Rename(path+".new", path))
}

// An app is a server behind a watched file. It answers with the status in the query, or 200.
type app struct {
	t       *testing.T
	guard   *nethttp.Guard
	handler http.Handler

	mu  sync.Mutex
	log strings.Builder
}

func startApp(t *testing.T, path string, options ...nethttp.Option) *app {
	t.Helper()
	a := &app{t: t}
	var err error
	a.guard, err = rulefile.Watch(t.Context(), path, keys, append(options, nethttp.WithLogger(slog.New(slog.NewTextHandler(a, nil))))...)
	harness.Must(t, err)
	mux := http.NewServeMux()
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		status, _ := strconv.Atoi(r.URL.Query().Get("status"))
		w.WriteHeader(cmp.Or(status, http.StatusOK))
	})
	a.handler = a.guard.Handler(mux)
	return a
}

func (a *app) Write(line []byte) (int, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.log.Write(line)
}

// takeLog returns what was logged since the last call.
func (a *app) takeLog() string {
	a.mu.Lock()
	defer a.mu.Unlock()
	defer a.log.Reset()
	return a.log.String()
}

// send makes a request from 192.0.2.1, such as send("GET /", "X-Account: acme").
func (a *app) send(line string, headers ...string) *httptest.ResponseRecorder {
	method, target, _ := strings.Cut(line, " ")
	r, w := httptest.NewRequest(method, target, nil), httptest.NewRecorder()
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		r.Header.Add(name, value)
	}
	a.handler.ServeHTTP(w, r)
	return w
}

// admits checks how many of 20 requests are admitted.
func (a *app) admits(want int, line string, headers ...string) {
	a.t.Helper()
	got := 0
	for range 20 {
		if status := a.send(line, headers...).Code; status != http.StatusTooManyRequests && status != http.StatusForbidden && status < 500 {
			got++
		}
	}
	if got != want {
		a.t.Errorf("%s %q: %d admitted, want %d", line, headers, got, want)
	}
}

func contains(t *testing.T, text string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(text, want) {
			t.Errorf("%q lacks %q", text, want)
		}
	}
}
