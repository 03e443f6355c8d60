// Package request is what the key functions and the middleware share, and users need not see.
package request

import (
	"net/http"
	"net/netip"
	"reflect"
)

// A Source is a key that tells the middleware what it needs.
type Source struct {
	// Read returns the request's key, or "" if it has none. f may be nil.
	Read func(r *http.Request, f Framework) (string, error)
	// Spell returns the key of a client named by hand, from one value for each of the key's Parts.
	Spell func(values []string) (string, error)
	Parts int
	Needs Needs

	// IP is the key's first part that is a client address, if it has one.
	IP *Source
	// Client is set in an IP part. It returns the whole address, or the zero one if that is in doubt.
	Client func(*http.Request) netip.Addr
}

// Needs is what a key reads beyond the request itself.
type Needs uint8

// What a key can need.
const (
	Route Needs = 1 << iota
	Values
	// Context is the framework's values in the request's context, where a user's function can find them.
	Context
)

// Key implements keyfuncs.Key.
func (s *Source) Key(r *http.Request) (string, error) { return s.Read(r, FrameworkOf(r)) }

// A Key is keyfuncs.Key.
type Key interface {
	Key(*http.Request) (string, error)
}

// SourceOf returns the Source that a key is, or one that calls it, or nil if the key is nil.
func SourceOf(key Key) *Source {
	if s, ok := key.(*Source); ok || key == nil {
		return s
	}
	if v := reflect.ValueOf(key); v.Kind() == reflect.Func && v.IsNil() {
		return nil
	}
	return Part(Context|Route, func(r *http.Request, _ Framework) (string, error) { return key.Key(r) })
}

// Part returns a Source of one value that is spelt as it is read.
func Part(needs Needs, read func(*http.Request, Framework) (string, error)) *Source {
	return &Source{Read: read, Spell: func(values []string) (string, error) { return values[0], nil }, Parts: 1, Needs: needs}
}
