package grpcmw

import (
	"context"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
)

// A call is the adapter.Converter of one gRPC call. It is reused, so that the usual call allocates little.
type call struct {
	ctx    context.Context
	method string
	// unknownService tells that the call is for the UnknownServiceHandler, so its method is any text that the client chose.
	unknownService bool
	// narrow is the request when the guard reads only parts of it.
	narrow http.Request
}

var calls = sync.Pool{New: func() any { return &call{narrow: http.Request{Header: make(http.Header)}} }}

func openCall(ctx context.Context, method string) *call {
	c := calls.Get().(*call)
	c.ctx, c.method = ctx, method
	return c
}

func (c *call) close() {
	clear(c.narrow.Header)
	*c = call{narrow: http.Request{Header: c.narrow.Header}}
	calls.Put(c)
}

// Convert implements adapter.Converter.
func (c *call) Convert(whole bool) *http.Request {
	if whole {
		return c.convertWhole()
	}
	c.narrow.Method = http.MethodPost
	return &c.narrow
}

// Context implements adapter.Converter.
func (c *call) Context() context.Context { return c.ctx }

// Peer implements adapter.Converter.
func (c *call) Peer() net.Addr {
	if client, ok := peer.FromContext(c.ctx); ok {
		return client.Addr
	}
	return nil
}

// Header implements adapter.Converter.
func (c *call) Header(name string) []string { return metadata.ValueFromIncomingContext(c.ctx, name) }

func (c *call) convertWhole() *http.Request {
	incoming, _ := metadata.FromIncomingContext(c.ctx)
	r := (&http.Request{
		Method: http.MethodPost, URL: &url.URL{Path: c.path()}, RequestURI: c.path(), Proto: "HTTP/2.0", ProtoMajor: 2,
		Header: make(http.Header, len(incoming)), Body: http.NoBody,
	}).WithContext(c.ctx)
	for name, values := range incoming {
		if name == ":authority" && len(values) > 0 {
			r.Host = values[0]
		} else {
			r.Header[http.CanonicalHeaderKey(name)] = values
		}
	}
	if client, ok := peer.FromContext(c.ctx); ok && client.Addr != nil {
		r.RemoteAddr = client.Addr.String()
		if info, ok := client.AuthInfo.(credentials.TLSInfo); ok {
			r.TLS = new(info.State)
		}
	}
	return r
}

// path returns the full method. Some versions of gRPC also route one that lacks the first slash.
func (c *call) path() string {
	if strings.HasPrefix(c.method, "/") {
		return c.method
	}
	return "/" + c.method
}

// Route implements adapter.Framework.
func (c *call) Route(*http.Request) (method, pattern string, err error) {
	if c.unknownService {
		return http.MethodPost, "", nil
	}
	return http.MethodPost, c.path(), nil
}

// Value implements adapter.Framework. gRPC keeps all values in the context.
func (*call) Value(any) any { return nil }
