package request

import (
	"net/http"
	"net/netip"
	"reflect"
	"regexp"
	"strings"
	"sync/atomic"
)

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
	k := &userKey{key: key}
	return &Source{Read: k.read, FromValues: k.fromValues, MayDiffer: k.mayDiffer, Parts: 1, Fields: []Field{{Name: "key"}}, Needs: UserFunc | Route | Values}
}

// A userKey is a key of the user's. It may wrap one of ours, as in Func(ip.Key), and then a value that
// is typed by hand needs the same normal form. That is learnt from the requests that it reads.
type userKey struct {
	key     Key
	wrapped atomic.Pointer[wrappedKey]
}

type wrappedKey struct {
	*Source
	// found tells that the user's key had the text of the wrapped key in it, between prefix and suffix.
	found          bool
	prefix, suffix string
}

// cut returns the part of a value that stands for the wrapped key.
func (w *wrappedKey) cut(value string) (inner []string, ok bool) {
	value, hasPrefix := strings.CutPrefix(value, w.prefix)
	value, hasSuffix := strings.CutSuffix(value, w.suffix)
	return []string{value}, w.found && hasPrefix && hasSuffix
}

func (k *userKey) read(r *http.Request, f Framework) (string, error) {
	view := ViewOf(r.Context())
	if view == nil || k.wrapped.Load() != nil {
		return k.key.Key(r)
	}
	if view.ctx.lastKey.Load() != nil {
		view.ctx.lastKey.Store(nil)
	}
	text, err := k.key.Key(r)
	if inner := view.ctx.lastKey.Load(); inner != nil && text != "" && err == nil {
		wrapped := &wrappedKey{Source: inner}
		if inner.Parts == 1 && inner.Needs&UserFunc == 0 {
			if innerText, _ := inner.Read(r, f); innerText != "" { // after an error it is empty
				wrapped.prefix, wrapped.suffix, wrapped.found = strings.Cut(strings.Clone(text), innerText)
			}
		}
		k.wrapped.Store(wrapped)
	}
	return text, err
}

// fromValues rewrites only an address. Any other value may be the exact text from another branch of the function.
func (k *userKey) fromValues(values []string) (string, error) {
	if w := k.wrapped.Load(); w != nil && w.Client != nil {
		if inner, ok := w.cut(values[0]); ok {
			if text, err := w.FromValues(inner); err == nil && text != "" {
				return w.prefix + text + w.suffix, nil
			}
		}
	}
	return values[0], nil
}

func (k *userKey) mayDiffer(values []string) bool {
	w := k.wrapped.Load()
	if w == nil { // this replica may have seen no request yet
		return looksRewritable(values[0])
	}
	inner, fits := w.cut(values[0])
	switch {
	case !w.found || (!fits && w.Client == nil):
		return true
	case !fits: // an address lacks what the function adds, and any other text is from another branch
		_, err := w.FromValues(values)
		return err == nil
	case w.Client != nil:
		return false
	}
	text, _ := w.FromValues(inner)
	return text != inner[0]
}

var hostName = regexp.MustCompile(`^[\w-]+(\.[\w-]+)+(:\d+)?$`)

// looksRewritable tells whether a value is an address or a host that keyfuncs would write in another form.
func looksRewritable(value string) bool {
	addr, _ := netip.ParseAddr(value)
	withPort, _ := netip.ParseAddrPort(value)
	return addr.Is6() || withPort.IsValid() || (hostName.MatchString(value) && (strings.Contains(value, ":") || value != strings.ToLower(value)))
}
