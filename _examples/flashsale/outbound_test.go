package main

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-retryablehttp"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/internal/harness"
	"github.com/ratelimit/ratelimit/keyfuncs"
	"github.com/ratelimit/ratelimit/nethttp/outbound"
)

// A scriptedAPI is a transport that answers with the given statuses, and records when each request came.
type scriptedAPI struct {
	statuses []int
	start    time.Time
	arrivals []time.Duration
}

func (api *scriptedAPI) RoundTrip(*http.Request) (*http.Response, error) {
	w, status := httptest.NewRecorder(), api.statuses[len(api.arrivals)]
	api.arrivals = append(api.arrivals, time.Since(api.start))
	if status == http.StatusTooManyRequests {
		w.Header().Set("Retry-After", "5")
	}
	w.WriteHeader(status)
	return w.Result(), nil
}

func TestOutboundPacesEachAttemptOfARetryingClient(t *testing.T) {
	for name, backoff := range map[string]retryablehttp.Backoff{
		"the client ignores Retry-After": func(_, _ time.Duration, _ int, _ *http.Response) time.Duration { return 0 },
		"the client also waits for it":   retryablehttp.DefaultBackoff,
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				api := &scriptedAPI{statuses: []int{429, 502, 200}, start: time.Now()}
				client := retryablehttp.NewClient()
				client.RetryMax, client.RetryWaitMin, client.RetryWaitMax, client.Backoff, client.Logger = 2, 0, 0, backoff, nil
				client.HTTPClient.Transport = outbound.Transport(api, core.LeakyBucket(1, time.Second), keyfuncs.Host())

				response, err := client.Get("http://api.example/")
				harness.Must(t, err)
				harness.Must(t, response.Body.Close())
				if want := []time.Duration{0, 5 * time.Second, 6 * time.Second}; !slices.Equal(api.arrivals, want) {
					t.Errorf("the attempts came at %v, want %v", api.arrivals, want)
				}
			})
		})
	}
}
