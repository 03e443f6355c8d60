package nethttp

import (
	"errors"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"

	"github.com/ratelimit/ratelimit/internal/network"
	"github.com/ratelimit/ratelimit/internal/request"
	"github.com/ratelimit/ratelimit/keyfuncs"
)

// Paths matches requests for any of the paths. One that ends in a slash also matches all below it, but
// not a path that climbs out with "..". "/" matches only itself. It panics on anything but plain paths.
func Paths(paths ...string) func(*http.Request) bool {
	paths = slices.Clone(paths)
	for i, p := range paths {
		if paths[i] = strings.TrimSpace(p); !strings.HasPrefix(paths[i], "/") || strings.ContainsAny(p, "*{?") {
			panic(fmt.Sprintf(`ratelimit: nethttp.Paths(%q): give a path such as "/healthz", or "/static/" for all below it`, p))
		}
	}
	return func(r *http.Request) bool {
		asked := r.URL.Path
		return slices.ContainsFunc(paths, func(p string) bool {
			tree := p != "/" && strings.HasSuffix(p, "/")
			return asked == p || (tree && strings.HasPrefix(asked, p) && strings.HasPrefix(path.Clean(asked), p))
		})
	}
}

// Clients matches requests whose client, as ip finds it, is in any of the networks: CIDRs or single
// addresses. A proxy is never matched in place of a client whose address is in doubt. It panics unless
// ip is from keyfuncs.IP and the networks parse.
func Clients(ip keyfuncs.Key, networks ...string) func(*http.Request) bool {
	source := request.SourceOf(ip)
	if source == nil || source.Client == nil {
		panic("ratelimit: nethttp.Clients needs a key from keyfuncs.IP, which says what proxies to trust")
	}
	set, err := network.Parse(networks)
	if err == nil && set.Unix {
		err = errors.New(`"unix" can name a proxy but not a client; give addresses`)
	}
	if err != nil {
		panic(fmt.Sprintf("ratelimit: nethttp.Clients: %v", err))
	}
	return func(r *http.Request) bool {
		client := source.Client(r)
		return client.Certain && set.Contains(client.Addr)
	}
}

// Preflight matches a CORS preflight request. Any client can send one, so exempt them only where they
// are answered cheaply.
func Preflight(r *http.Request) bool {
	return r.Method == http.MethodOptions && r.Header.Get("Origin") != "" && r.Header.Get("Access-Control-Request-Method") != ""
}
