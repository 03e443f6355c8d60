package nethttp

import (
	"fmt"
	"net/http"

	"github.com/ratelimit/ratelimit/keyfuncs"
	"github.com/ratelimit/ratelimit/nethttp/internal/match"
)

// Paths matches requests for any of the paths. A path that ends in a slash also matches all below it,
// but "/" matches only itself. It panics on anything but plain paths.
//
// Routers read unusual paths in different ways, so "/login/", "//login" and "/LOGIN" may all reach the
// handler of "/login". In a rule's When, Paths covers every such spelling. In [Skip], or negated in a
// When, it exempts only the plain spelling.
func Paths(paths ...string) func(*http.Request) bool {
	matches, err := match.Paths(paths...)
	if err != nil {
		panic(fmt.Sprintf("ratelimit: nethttp.Paths: %v", err))
	}
	return matches
}

// Clients matches requests whose client, as ip finds it, is in any of the networks: CIDRs or single
// addresses. It panics unless ip is from keyfuncs.IP and the networks parse.
//
// A peer that sends a forwarding header may be a proxy for someone else. Such a request gets the
// stricter answer: a rule applies to it, and an exemption does not.
func Clients(ip keyfuncs.Key, networks ...string) func(*http.Request) bool {
	matches, err := match.Clients(ip, networks...)
	if err != nil {
		panic(fmt.Sprintf("ratelimit: nethttp.Clients: %v", err))
	}
	return matches
}

// Preflight matches a CORS preflight request. Any client can send one, so exempt them only where they
// are answered cheaply.
func Preflight(r *http.Request) bool {
	return r.Method == http.MethodOptions && r.Header.Get("Origin") != "" && r.Header.Get("Access-Control-Request-Method") != ""
}
