package request

import (
	"net/http"
	"net/netip"
	"reflect"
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
	// unchanged tells that the user's key returned the text of the wrapped key.
	unchanged bool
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
		var innerText string
		if inner.Parts == 1 && inner.Needs&UserFunc == 0 {
			innerText, _ = inner.Read(r, f) // after an error it differs
		}
		k.wrapped.Store(&wrappedKey{inner, innerText == text})
	}
	return text, err
}

func (k *userKey) fromValues(values []string) (string, error) {
	if inner := k.wrapped.Load(); inner != nil && inner.unchanged {
		if text, err := inner.FromValues(values); err == nil { // if not, it may be from another branch of the function
			return text, nil
		}
	}
	return values[0], nil
}

func (k *userKey) mayDiffer(values []string) bool {
	if inner := k.wrapped.Load(); inner != nil {
		return !inner.unchanged
	}
	// This replica may have seen no request yet. keyfuncs.IP would rewrite these addresses.
	addr, _ := netip.ParseAddr(values[0])
	withPort, _ := netip.ParseAddrPort(values[0])
	return addr.Is6() || withPort.IsValid()
}
