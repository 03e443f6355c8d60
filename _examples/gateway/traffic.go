package main

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"time"
)

// A visitor is a made-up client.
type visitor struct {
	address, key string
	perSecond    float64
	// words is the length of its prompts. With 0 it asks for its usage.
	words int
}

var visitors = []visitor{
	{"198.51.100.7", "sk-acme", 1, 40},     // uses up its month in a few minutes
	{"198.51.100.23", "sk-globex", 3, 10},  // stays within its plan
	{"192.0.2.80", "sk-initech", 2.5, 110}, // needs too many tokens a minute
	{"203.0.113.9", "sk-hooli", 14, 4},     // sends too many requests
	{"198.51.100.23", "sk-globex", 0.2, 0},
	{"203.0.113.200", "sk-guess", 2, 0}, // is soon banned
}

// makeTraffic calls the app directly, as each of the visitors, until ctx ends.
func makeTraffic(ctx context.Context, app http.Handler) {
	var running sync.WaitGroup
	defer running.Wait()
	for _, v := range visitors { // a burst, so that some are refused from the start
		for range int(20 * v.perSecond) {
			running.Go(func() { app.ServeHTTP(httptest.NewRecorder(), v.request(ctx)) })
		}
	}
	for start := time.Now(); ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		for i, v := range visitors {
			wave := 1 + math.Sin(time.Since(start).Seconds()/20+float64(i))/2
			if rand.Float64() < v.perSecond*wave/50 {
				running.Go(func() { app.ServeHTTP(httptest.NewRecorder(), v.request(ctx)) })
			}
		}
	}
}

func (v visitor) request(ctx context.Context) *http.Request {
	body := fmt.Sprintf(`{"prompt":%q,"max_tokens":%d}`, strings.Repeat("word ", v.words), 2*v.words)
	r := httptest.NewRequestWithContext(ctx, http.MethodPost, "/v1/completions", strings.NewReader(body))
	if v.words == 0 {
		r = httptest.NewRequestWithContext(ctx, http.MethodGet, "/v1/usage", nil)
	}
	r.RemoteAddr = v.address + ":40000"
	r.Header.Set("Authorization", "Bearer "+v.key)
	return r
}
