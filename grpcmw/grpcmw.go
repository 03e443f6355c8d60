// Package grpcmw is the rate-limiting middleware for gRPC servers. It takes a nethttp.Guard, so one set of
// rules and counts can serve HTTP and gRPC together.
//
//	guard := nethttp.Single(core.TokenBucket(100, time.Second), keyfuncs.IP())
//	server := grpc.NewServer(grpc.ChainUnaryInterceptor(grpcmw.Unary(guard)), grpc.ChainStreamInterceptor(grpcmw.Stream(guard)))
//
// The guard sees a call as a POST request. Its metadata are the headers, its full method is the path and
// the route, and its peer is the client's address. A rule's Counts sees the usual HTTP status of the handler's code.
//
// A call over the limit gets ResourceExhausted, with RetryInfo, QuotaFailure and the trailer that makes
// gRPC's own retries wait. OnRefused and OnError write HTTP responses, so they are not used here.
package grpcmw

import (
	"context"
	"net/http"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/ratelimit/ratelimit/nethttp"
	"github.com/ratelimit/ratelimit/nethttp/adapter"
)

// Unary returns an interceptor that applies a guard's rules to unary calls.
func Unary(guard *nethttp.Guard) grpc.UnaryServerInterceptor {
	return func(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (response any, err error) {
		setTrailer := func(trailer metadata.MD) {
			_ = grpc.SetTrailer(ctx, trailer) // it fails only if the call has ended, or is not from a gRPC server
		}
		err = serve(guard, openCall(ctx, info.FullMethod), setTrailer, func(ctx context.Context) (err error) {
			response, err = handler(ctx, request)
			return err
		})
		return response, err
	}
}

// Stream returns an interceptor that applies a guard's rules to streams. A stream is charged once, when it
// opens. Under Concurrency it holds its permit until it ends.
func Stream(guard *nethttp.Guard) grpc.StreamServerInterceptor {
	return func(service any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
		c := openCall(stream.Context(), info.FullMethod)
		c.unknownService = service == nil
		return serve(guard, c, stream.SetTrailer, func(ctx context.Context) error {
			return handler(service, streamWithContext{stream, ctx})
		})
	}
}

// Request returns the call of a handler's context as a request, for [nethttp.Guard.QuotaOf].
func Request(ctx context.Context) *http.Request {
	c := &call{ctx: ctx}
	c.method, _ = grpc.Method(ctx)
	if l, ok := ctx.Value(limitsKey{}).(*limits); ok {
		c.unknownService = l.unknownService
	}
	return adapter.Request(c.Convert(true), c)
}

func serve(guard *nethttp.Guard, c *call, setTrailer func(metadata.MD), handle func(context.Context) error) (err error) {
	defer c.close()
	l, stacked := c.ctx.Value(limitsKey{}).(*limits)
	if !stacked {
		l = &limits{Context: c.ctx, unknownService: c.unknownService}
		c.ctx = l
		defer func() {
			if trailer := l.trailer(); len(trailer) > 0 {
				setTrailer(trailer)
			}
		}()
	}

	result := adapter.DecideConverted(guard, c)
	if !result.Admitted() {
		return refuse(&result, l.asHeader())
	}
	if l.describe(&result, stacked); !result.NeedsServe() {
		return handle(c.ctx)
	}
	result.Serve(func(r *http.Request) int {
		if err = handle(r.Context()); l.header["Retry-After"] != nil { // a later guard has refused the call
			result.MarkRefused()
		}
		return httpStatusOf(err)
	})
	return err
}

type streamWithContext struct {
	grpc.ServerStream
	ctx context.Context
}

func (s streamWithContext) Context() context.Context { return s.ctx }
