// Package request is what the key functions and the middleware share, and users do not need to see.
package request

import (
	"errors"
	"net/http"
	"net/netip"
)

// ErrRepeated is the error of a key that a request gives twice, with different values.
var ErrRepeated = errors.New("the request repeats its key with different values")

// A Source is a key that tells the middleware what it needs.
type Source struct {
	// Read returns the request's key, or "" if it has none. f may be nil.
	Read func(r *http.Request, f Framework) (string, error)
	// FromValues returns the key of a client that is named by hand, from one value for each of the key's Parts.
	FromValues func(values []string) (string, error)
	// MayDiffer tells whether that key may differ from the one that the client's requests have. It may be nil.
	MayDiffer func(values []string) bool
	// HasNormalForm tells that the key is not always the text as it was sent or typed.
	HasNormalForm bool
	Parts         int
	Needs         Needs
	// Fields describes each of the Parts.
	Fields []Field
	// Split is the reverse of FromValues, for a key that combines others. It is nil in any other key.
	Split func(key string) []string

	// IP is the key's first part that is a client address, if it has one.
	IP *Source
	// Client is set in an IP part.
	Client func(*http.Request) Client
}

// A Field is one value of a key, as an operator sees it.
type Field struct {
	Name string
	// Public tells that the value is never a secret, and so may be shown.
	Public bool
	// Narrow tells that the value is read without the URL, the host, or any header but these Headers.
	Narrow  bool
	Headers []string
	// AdviceHeaders are those that a Client's Advice is made from.
	AdviceHeaders []string
}

// ValuesOf returns the value of each of the Parts in a key that s has made.
func (s *Source) ValuesOf(key string) []string {
	if s.Split != nil {
		return s.Split(key)
	}
	return []string{key}[:s.Parts]
}

// A Client is what is known about the sender of a request.
type Client struct {
	// Addr is the whole address that the request is counted under. It is not valid on a unix socket.
	Addr netip.Addr
	// Certain tells that Addr is the client's own address, and not perhaps a proxy's.
	Certain bool
	// Hidden tells that a trusted proxy forwarded the request, but did not say readably for whom.
	Hidden bool
	// Advice is set if a forwarding header was ignored, in whole or in part. It says how to have it read.
	Advice string
}

// Needs is what a key reads beyond the request itself.
type Needs uint8

// What a key can need.
const (
	Route Needs = 1 << iota
	Values
	// UserFunc is a View, since the key calls a function of the user's.
	UserFunc
)

// Key implements keyfuncs.Key.
func (s *Source) Key(r *http.Request) (string, error) {
	view := ViewOf(r.Context())
	if view != nil && s.HasNormalForm {
		defer view.ctx.lastKey.Store(s)
	}
	return s.Read(r, view.Framework())
}

// Part returns a Source of one value, whose key is that value as it is.
func Part(field Field, needs Needs, read func(*http.Request, Framework) (string, error)) *Source {
	unchanged := func(values []string) (string, error) { return values[0], nil }
	return &Source{Read: read, FromValues: unchanged, Parts: 1, Fields: []Field{field}, Needs: needs}
}
