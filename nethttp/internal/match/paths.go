// Package match has the functions that pick requests for a rule or an exemption.
package match

import (
	"fmt"
	"net/http"
	"net/url"
	"path"
	"strings"

	"github.com/ratelimit/ratelimit/internal/request"
)

// A pathPattern is one path, or a path and all below it.
type pathPattern struct {
	text string
	tree bool
	// loose is the text in lower case, cleaned, and so without a trailing slash.
	loose string
}

// Paths is nethttp.Paths, with an error in place of the panic.
func Paths(paths ...string) (func(*http.Request) bool, error) {
	patterns := make([]pathPattern, len(paths))
	for i, given := range paths {
		text := strings.TrimSpace(given)
		if !strings.HasPrefix(text, "/") || strings.ContainsAny(text, "*{?") {
			return nil, fmt.Errorf(`%q is not a plain path; give one such as "/healthz", or "/static/" for all below it`, given)
		}
		patterns[i] = pathPattern{text, text != "/" && strings.HasSuffix(text, "/"), path.Clean(strings.ToLower(text))}
	}
	return func(r *http.Request) bool {
		for i := range patterns {
			if patterns[i].surelyMatches(r.URL.Path) {
				return true
			}
		}
		return mayMatch(patterns, r) && request.InDoubt(r)
	}, nil
}

func (p *pathPattern) surelyMatches(asked string) bool {
	return asked == p.text || (p.tree && strings.HasPrefix(asked, p.text) && strings.HasPrefix(path.Clean(asked), p.text))
}

// mayMatch tells whether any router could take r to a handler that one of the patterns names.
func mayMatch(patterns []pathPattern, r *http.Request) bool {
	readings := append(make([]string, 0, 3), r.URL.Path)
	if raw := r.URL.RawPath; raw != "" {
		cleanedFirst, _ := url.PathUnescape(path.Clean(raw)) // a RawPath is valid
		readings = append(readings, raw, cleanedFirst)
	}
	for _, reading := range readings {
		reading = strings.ToLower(reading)
		cleaned := clean(reading)
		for i := range patterns {
			p := &patterns[i]
			if p.covers(cleaned, 0) || (cleaned != reading && p.coversBelowAMount(reading)) {
				return true
			}
			if p.isStemOf(cleaned) && mayDropSuffix(r) {
				return true
			}
		}
	}
	return false
}

func clean(asked string) string {
	if !strings.HasPrefix(asked, "/") {
		asked = "/" + asked
	}
	return path.Clean(asked)
}

// covers tells whether the pattern, from that offset on, matches a cleaned path.
func (p *pathPattern) covers(cleaned string, offset int) bool {
	rest, found := strings.CutPrefix(cleaned, p.loose[offset:])
	return found && (rest == "" || (p.tree && rest[0] == '/') || (rest == "/" && offset > 0))
}

// coversBelowAMount is for a router that takes dots literally. It may hand the rest of the path to a
// file server or a subrouter, which cleans that part alone: "/files/../big.bin" is "/files/big.bin" then.
func (p *pathPattern) coversBelowAMount(asked string) bool {
	for i := 1; i <= len(p.loose) && i < len(asked) && asked[i-1] == p.loose[i-1]; i++ {
		if asked[i] == '/' && (i == len(p.loose) || p.loose[i] == '/') && p.covers(path.Clean(asked[i:]), i) {
			return true
		}
	}
	return false
}

// isStemOf tells whether a cleaned path is the pattern with a format suffix, as "/login.json" is for "/login".
func (p *pathPattern) isStemOf(cleaned string) bool {
	rest, found := strings.CutPrefix(cleaned, p.loose)
	rest = strings.TrimPrefix(rest, "/")
	return found && strings.HasPrefix(rest, ".") && !strings.Contains(rest, "/")
}

func mayDropSuffix(r *http.Request) bool {
	router, ok := request.ViewOf(r.Context()).Framework().(request.SuffixRouter)
	return ok && router.MayDropSuffix(r)
}
