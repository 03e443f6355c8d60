package request

import (
	"context"
	"errors"
	"net/http"
	"reflect"
	"strings"
	"sync"
)

// Framework is nethttp.Framework, declared here so that keyfuncs need not import nethttp.
type Framework interface {
	Route(r *http.Request) (string, error)
	Value(key any) any
}

// A Responder is a Framework that has its own way to answer a request.
type Responder interface {
	// Responded tells whether a response has been written, or left for the framework to write.
	Responded() bool
}

// ErrNoRouter is the error of a Route key that cannot see the router.
var ErrNoRouter = errors.New("keyfuncs.Route cannot see the router: put the limiter directly around the ServeMux or " +
	"inside it, name the mux with nethttp.WithRouter, or use the adapter for your framework")

// PathPattern returns a ServeMux pattern without its method.
func PathPattern(pattern string) string {
	if i := strings.IndexAny(pattern, " \t/"); i >= 0 && pattern[i] != '/' {
		return strings.TrimLeft(pattern[i:], " \t")
	}
	return pattern
}

type frameworkKey struct{}

// A Loan is a copy of a request whose context also holds a framework's values.
type Loan struct {
	Request http.Request
	values  values
}

type values struct {
	context.Context

	mu        sync.Mutex
	framework Framework
}

// Lend returns a copy of r through which a user's function can reach f.
func Lend(r *http.Request, f Framework) *Loan {
	loan := &Loan{values: values{Context: r.Context(), framework: f}}
	loan.Request = *r.WithContext(&loan.values)
	return loan
}

// Return ends the loan of r. Frameworks reuse their contexts, so a function that kept the copy must
// not see them again; and if it read the form or replaced the body, the handler needs the result.
func (l *Loan) Return(r *http.Request) {
	l.values.mu.Lock()
	l.values.framework = nil
	l.values.mu.Unlock()
	ShareForm(r, &l.Request)
}

// ShareForm gives r the body of its copy, and whatever has been parsed from that. It writes only what
// has changed, since others may be reading r.
func ShareForm(r, lent *http.Request) {
	if !reflect.ValueOf(lent.Body).Comparable() || r.Body != lent.Body {
		r.Body = lent.Body
	}
	if r.Form == nil && lent.Form != nil {
		r.Form = lent.Form
	}
	if r.PostForm == nil && lent.PostForm != nil {
		r.PostForm = lent.PostForm
	}
	if r.MultipartForm == nil && lent.MultipartForm != nil {
		r.MultipartForm = lent.MultipartForm
	}
}

func (v *values) Value(key any) any {
	_, wantsFramework := key.(frameworkKey)
	if !wantsFramework {
		if value := v.Context.Value(key); value != nil {
			return value
		}
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	switch {
	case v.framework == nil:
		return nil
	case wantsFramework:
		return v.framework
	}
	return v.framework.Value(key)
}

// FrameworkOf returns the framework of a lent request, or nil.
func FrameworkOf(r *http.Request) Framework {
	f, _ := r.Context().Value(frameworkKey{}).(Framework)
	return f
}

// SuffixRouter is a Framework that may drop the format suffix of a path.
type SuffixRouter interface {
	MayDropSuffix(r *http.Request) bool
}
