// Package outbound paces the calls that a program makes to someone else's HTTP API.
//
//	client := &http.Client{Transport: outbound.Transport(http.DefaultTransport, core.LeakyBucket(50, time.Second), keyfuncs.Host())}
//
// With core.WithStore, all workers that use the same store and name share one pace.
package outbound

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/internal/request"
	"github.com/ratelimit/ratelimit/keyfuncs"
)

// Transport returns a RoundTripper that sends requests through base at the pace of the policy, for each key.
// A nil base is http.DefaultTransport. It panics if an argument is wrong, or if the policy is Adaptive or has a Ban.
//
// A request waits in order for as long as its context allows, whatever the policy's Queue or MaxWait. Under
// Concurrency, it holds its permit until the response's body is closed.
//
// A 429 or 503 with Retry-After pauses the key for that long, up to an hour. The response is returned as it
// is, and the request is not sent again.
func Transport(base http.RoundTripper, policy core.Policy, key keyfuncs.Key, options ...core.Option) http.RoundTripper {
	pacer, err := core.NewPacer(policy, options...)
	if request.SourceOf(key) == nil {
		err = errors.Join(err, errors.New("the key is nil; use one such as keyfuncs.Host(), or keyfuncs.Global() to pace all requests together"))
	}
	if err != nil {
		panic(fmt.Errorf("ratelimit: outbound.Transport: %w", err))
	}
	if base == nil {
		base = http.DefaultTransport
	}
	return &transport{base, pacer, request.SourceOf(key)}
}

type transport struct {
	base  http.RoundTripper
	pacer *core.Pacer
	key   *request.Source
}

// RoundTrip implements http.RoundTripper.
func (t *transport) RoundTrip(r *http.Request) (*http.Response, error) {
	ctx := r.Context()
	var ticket *core.Ticket
	key, r, err := t.keyOf(r)
	if err == nil {
		ticket, err = t.pacer.Acquire(ctx, key)
	}
	if err != nil {
		if r.Body != nil {
			_ = r.Body.Close() // a RoundTripper must, and the caller needs the first error
		}
		return nil, err
	}

	// The store reports its own failures, and none of them makes the response less valid.
	defer func() { _ = ticket.Close(ctx) }()
	response, err := t.base.RoundTrip(r)
	if err != nil || response == nil {
		return response, err
	}
	if wait := requestedPause(response); wait > 0 {
		_ = t.pacer.Pause(ctx, key, wait)
	}
	if ticket != nil && response.Body != nil {
		response.Body, ticket = holdUntilClosed(ctx, response.Body, ticket), nil
	}
	return response, nil
}

// keyOf also returns the request to send, since a key that reads the body puts another in its place.
func (t *transport) keyOf(r *http.Request) (key string, send *http.Request, err error) {
	// Host is empty after a redirect. In a request that a reverse proxy passes on, it is whatever the client sent.
	if host := r.Host; (host == "" || r.RequestURI != "") && r.URL != nil {
		r = r.WithContext(r.Context())
		r.Host = r.URL.Host
		defer func() { r.Host = host }()
	}
	if key, err = t.key.Read(r, nil); err != nil {
		return "", r, fmt.Errorf("ratelimit: the key of an outgoing request: %w", err)
	}
	return key, r, nil
}

// CloseIdleConnections is called by the http.Client's method of that name.
func (t *transport) CloseIdleConnections() {
	(&http.Client{Transport: t.base}).CloseIdleConnections()
}
