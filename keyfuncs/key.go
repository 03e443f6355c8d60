// Package keyfuncs says whom a request counts against: its address, its user, its route, or several
// of these together.
//
// A request whose key is empty is still limited. The middleware counts it by its client address, apart
// from every real key.
//
// The constructors panic if an argument is wrong, with a message that names the fix.
package keyfuncs

import (
	"fmt"
	"net"
	"net/http"
	"strings"

	"github.com/ratelimit/ratelimit/internal/request"
)

// A Key returns the text that a request is counted under, or "" if the request has none. An error gives
// a 500 response, and its text goes to the log only.
type Key interface {
	Key(r *http.Request) (string, error)
}

// Func makes a Key of a function. On gin, echo and Fiber, the request's context also holds the values
// that were set on the framework's own context.
type Func func(r *http.Request) (string, error)

// Key calls f.
func (f Func) Key(r *http.Request) (string, error) { return f(r) }

// Host counts by the host that was asked for, without its port and in any case.
func Host() Key {
	return normalized(public("host"), func(r *http.Request) string { return r.Host }, func(host string) string {
		if strings.Contains(host, ":") { // without a port, SplitHostPort allocates an error
			if name, _, err := net.SplitHostPort(host); err == nil {
				host = name
			}
		}
		return strings.ToLower(strings.Trim(host, "[]."))
	})
}

// Method counts by method. Those that no standard defines share one key.
func Method() Key {
	return normalized(public("method"), func(r *http.Request) string { return r.Method }, knownMethod)
}

// Global counts every request under one key.
func Global() Key {
	const key = "*"
	s := text(request.Field{}, func(*http.Request) string { return key })
	s.Parts, s.Fields, s.FromValues = 0, nil, func([]string) (string, error) { return key, nil }
	return s
}

func public(name string) request.Field { return request.Field{Name: name, Public: true} }

func text(field request.Field, read func(*http.Request) string) *request.Source {
	return request.Part(field, 0, func(r *http.Request, _ request.Framework) (string, error) { return read(r), nil })
}

func normalized(field request.Field, read func(*http.Request) string, normalize func(string) string) *request.Source {
	s := text(field, func(r *http.Request) string { return normalize(read(r)) })
	s.HasNormalForm, s.FromValues = true, func(values []string) (string, error) { return normalize(values[0]), nil }
	return s
}

func knownMethod(method string) string {
	switch method {
	case "":
		return http.MethodGet
	case http.MethodGet, http.MethodHead, http.MethodPost, http.MethodPut, http.MethodPatch,
		http.MethodDelete, http.MethodConnect, http.MethodOptions, http.MethodTrace, "QUERY":
		return method
	}
	return "OTHER"
}

func headerName(caller, name string) string {
	return http.CanonicalHeaderKey(token(caller, strings.TrimSuffix(strings.TrimSpace(name), ":")))
}

// token returns a header's or a cookie's name, which have the same grammar.
func token(caller, name string) string {
	name = strings.TrimSpace(name)
	if (&http.Cookie{Name: name}).Valid() != nil {
		panic(fmt.Sprintf("ratelimit: keyfuncs.%s(%q) can match nothing; give a name of letters, digits and dashes", caller, name))
	}
	return name
}
