package outbound_test

import (
	"context"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/core/backend"
	"github.com/ratelimit/ratelimit/internal/harness"
	"github.com/ratelimit/ratelimit/keyfuncs"
	"github.com/ratelimit/ratelimit/nethttp/outbound"
)

const ms = time.Millisecond

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// A vendor is the API that is called. It records when each request arrives. It answers 200, or what the
// request's own Want-Status and Want-Retry-After headers say.
type vendor struct {
	start time.Time

	mu    sync.Mutex
	times []time.Duration
	paths []string
}

func newVendor() *vendor { return &vendor{start: time.Now()} }

func (v *vendor) RoundTrip(r *http.Request) (*http.Response, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.times, v.paths = append(v.times, time.Since(v.start)), append(v.paths, r.URL.Path)
	response := &http.Response{StatusCode: http.StatusOK, Header: http.Header{}, Body: io.NopCloser(strings.NewReader("ok"))}
	if status, err := strconv.Atoi(r.Header.Get("Want-Status")); err == nil {
		response.StatusCode = status
		response.Header["Retry-After"], response.Header["Date"] = r.Header["Want-Retry-After"], r.Header["Want-Date"]
	}
	return response, nil
}

func (v *vendor) client(policy core.Policy, options ...core.Option) *http.Client {
	return &http.Client{Transport: outbound.Transport(v, policy, keyfuncs.Host(), options...)}
}

func (v *vendor) wantTimes(t *testing.T, want ...time.Duration) {
	t.Helper()
	if !slices.Equal(v.times, want) {
		t.Errorf("the requests arrived at %v, want %v", v.times, want)
	}
}

// wantOrder checks that the requests of startInOrder arrived in that order, after any others.
func (v *vendor) wantOrder(t *testing.T, n int) {
	t.Helper()
	for i, path := range v.paths[len(v.paths)-n:] {
		if path != "/"+strconv.Itoa(i) {
			t.Fatalf("request %s arrived in place %d", path, i)
		}
	}
}

// get sends a request with pairs of header names and values, and returns its status.
func get(ctx context.Context, client *http.Client, url string, headers ...string) (status int, err error) {
	r, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return 0, err
	}
	for pair := range slices.Chunk(headers, 2) {
		r.Header.Set(pair[0], pair[1])
	}
	response, err := client.Do(r)
	if err != nil {
		return 0, err
	}
	return response.StatusCode, response.Body.Close()
}

func mustGet(t *testing.T, client *http.Client, url string, headers ...string) int {
	t.Helper()
	status, err := get(t.Context(), client, url, headers...)
	harness.Must(t, err)
	return status
}

// pause has the vendor answer one request with 429.
func pause(t *testing.T, client *http.Client, retryAfter string) {
	t.Helper()
	mustGet(t, client, "http://vendor/pause", "Want-Status", "429", "Want-Retry-After", retryAfter)
}

// startInOrder starts n requests in fake time, each when the one before it is waiting or done.
func startInOrder(t *testing.T, n int, clients ...*http.Client) (wait func()) {
	var requests sync.WaitGroup
	for i := range n {
		requests.Go(func() {
			if _, err := get(t.Context(), clients[i%len(clients)], "http://vendor/"+strconv.Itoa(i)); err != nil {
				t.Error(err)
			}
		})
		synctest.Wait()
	}
	return requests.Wait
}

// A distantStore answers after a round trip.
type distantStore struct {
	core.Store
	roundTrip time.Duration
}

func (s distantStore) Apply(ctx context.Context, op backend.Op, checks []backend.Check) error {
	time.Sleep(s.roundTrip / 2)
	defer time.Sleep(s.roundTrip / 2)
	return s.Store.Apply(ctx, op, checks)
}
