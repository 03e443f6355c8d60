package grpcmw

import (
	"context"
	"net/http"
	"strconv"

	"google.golang.org/grpc/metadata"

	"github.com/ratelimit/ratelimit/nethttp/adapter"
)

// limits is what the guards of one call say about its limits. They are sent as trailers, since a client
// does not retry a call that has had headers. A trailer cannot be replaced, so the first guard sends those
// of all. Later guards find this in the context.
type limits struct {
	context.Context
	// The usual call has only these three values, and needs no header.
	limit, remaining, reset int64
	header                  http.Header
	// unknownService is that of the call, for Request.
	unknownService bool
}

type limitsKey struct{}

func (l *limits) Value(key any) any {
	if key == (limitsKey{}) {
		return l
	}
	return l.Context.Value(key)
}

// describe adds the limits of an admitted call.
func (l *limits) describe(result *adapter.Result, stacked bool) {
	if !stacked {
		var ok bool
		if l.limit, l.remaining, l.reset, ok = result.CommonHeaders(); ok {
			return
		}
	}
	result.SetHeaders(l.asHeader())
}

// asHeader returns the limits so far as a Header, to which more can be added.
func (l *limits) asHeader() http.Header {
	if l.header == nil {
		header := make(http.Header)
		for name, values := range l.trailer() {
			header[http.CanonicalHeaderKey(name)] = values
		}
		l.header = header
	}
	return l.header
}

func (l *limits) trailer() metadata.MD {
	switch {
	case len(l.header) > 0:
		trailer := make(metadata.MD, len(l.header))
		for name, values := range l.header {
			trailer.Set(name, values...)
		}
		return trailer
	case l.limit > 0:
		texts := []string{strconv.FormatInt(l.limit, 10), strconv.FormatInt(l.remaining, 10), strconv.FormatInt(l.reset, 10)}
		return metadata.MD{"x-ratelimit-limit": texts[0:1:1], "x-ratelimit-remaining": texts[1:2:2], "x-ratelimit-reset": texts[2:3:3]}
	}
	return nil
}
