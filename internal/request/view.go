package request

import (
	"context"
	"net/http"
	"reflect"
	"sync"
	"sync/atomic"
)

// A View is a copy of a request for a user's function. Through its context, the function and the keys
// and matchers that it calls can reach the framework.
type View struct {
	Request http.Request
	// Owner is whatever the maker of the view wants to find again.
	Owner any

	original *http.Request
	ctx      viewContext
}

type viewContext struct {
	context.Context
	view *View

	mu        sync.Mutex
	framework Framework

	// lastKey is the latest key with a normal form that a user's function has called.
	lastKey atomic.Pointer[Source]
	// doubts counts the calls of InDoubt, and the bits of answers are what they return.
	doubts, answers atomic.Uint32
}

type viewKey struct{}

// Open makes v, which is zero, a view of r. f may be nil.
func (v *View) Open(r *http.Request, f Framework) {
	v.original, v.ctx.Context, v.ctx.view, v.ctx.framework = r, r.Context(), v, f
	v.Request = *r.WithContext(&v.ctx)
}

// Close cuts the view off from the framework. Frameworks reuse their contexts, so a function that kept
// the request must not reach them later.
func (v *View) Close() {
	v.ctx.mu.Lock()
	v.ctx.framework = nil
	v.ctx.mu.Unlock()
	v.CopyBack()
}

// CopyBack gives the original request what has changed in the view: a replaced body, a parsed form and
// the matched pattern. It writes nothing else, since others may be reading the original.
func (v *View) CopyBack() {
	r, view := v.original, &v.Request
	if !sameBody(r, view) {
		r.Body = view.Body
	}
	if r.Form == nil && view.Form != nil {
		r.Form = view.Form
	}
	if r.PostForm == nil && view.PostForm != nil {
		r.PostForm = view.PostForm
	}
	if r.MultipartForm == nil && view.MultipartForm != nil {
		r.MultipartForm = view.MultipartForm
	}
	if r.Pattern != view.Pattern {
		r.Pattern = view.Pattern
	}
}

func sameBody(a, b *http.Request) bool {
	// Comparing two values of a type that cannot be compared would panic.
	if b.Body != http.NoBody {
		if body := reflect.ValueOf(b.Body); body.Kind() != reflect.Pointer && !body.Comparable() {
			return false
		}
	}
	return a.Body == b.Body
}

func (c *viewContext) Value(key any) any {
	if key == (viewKey{}) {
		return c.view
	}
	if value := c.Context.Value(key); value != nil {
		return value
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.framework == nil {
		return nil
	}
	return c.framework.Value(key)
}

// ViewOf returns the nearest view that ctx comes from, or nil.
func ViewOf(ctx context.Context) *View {
	v, _ := ctx.Value(viewKey{}).(*View)
	return v
}

// Outer returns the view that v was made from, or nil.
func (v *View) Outer() *View { return ViewOf(v.ctx.Context) }

// Framework returns the framework of a view that is open, or nil. v may be nil.
func (v *View) Framework() Framework {
	if v == nil {
		return nil
	}
	v.ctx.mu.Lock()
	defer v.ctx.mu.Unlock()
	return v.ctx.framework
}
