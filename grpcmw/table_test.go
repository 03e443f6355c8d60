package grpcmw_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/ratelimit/ratelimit/grpcmw"
	"github.com/ratelimit/ratelimit/internal/adaptertest"
	"github.com/ratelimit/ratelimit/nethttp"
)

// The table speaks HTTP, so its client and its handler are translated. The first part of a path is the
// service, and the query is the message.

func TestBehaviours(t *testing.T) {
	bothKinds(t, func(t *testing.T, m method) {
		adaptertest.Run(t, adaptertest.Adapter{Level: adaptertest.AnyProtocol, Start: func(t *testing.T, app adaptertest.App) (string, *http.Client) {
			addr := listen(t, handlerOf(app.Handler), app.Guards, preparing(app)...)
			return "http://" + addr, &http.Client{Transport: translator{dial(t, addr), m}}
		}})
	})
}

var codeOfStatus = map[int]codes.Code{
	200: codes.OK, 400: codes.InvalidArgument, 401: codes.Unauthenticated, 403: codes.PermissionDenied,
	429: codes.ResourceExhausted, 499: codes.Canceled, 500: codes.Internal, 503: codes.Unavailable,
}

func handlerOf(h http.Handler) handler {
	return func(ctx context.Context, query string) (string, error) {
		w, r := httptest.NewRecorder(), grpcmw.Request(ctx)
		r.URL.RawQuery = query
		h.ServeHTTP(w, r)
		return w.Body.String(), status.Error(codeOfStatus[w.Code], "")
	}
}

// preparing returns the interceptors that stand before the guards.
func preparing(app adaptertest.App) []grpc.ServerOption {
	around := func(ctx context.Context, next func(context.Context) error) (err error) {
		defer func() {
			if recover() != nil {
				err = status.Error(codes.Aborted, "the handler panicked")
			}
		}()
		user := strings.Join(metadata.ValueFromIncomingContext(ctx, "x-user"), "")
		return next(context.WithValue(app.Context(ctx), adaptertest.UserKey, user)) //nolint:staticcheck // a string, so that one key serves every framework
	}
	return []grpc.ServerOption{
		grpc.ChainUnaryInterceptor(func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (response any, err error) {
			err = around(ctx, func(ctx context.Context) (err error) { response, err = next(ctx, request); return err })
			return response, err
		}),
		grpc.ChainStreamInterceptor(func(service any, s grpc.ServerStream, _ *grpc.StreamServerInfo, next grpc.StreamHandler) error {
			return around(s.Context(), func(ctx context.Context) error { return next(service, streamWithContext{s, ctx}) })
		}),
	}
}

type streamWithContext struct {
	grpc.ServerStream
	ctx context.Context
}

func (s streamWithContext) Context() context.Context { return s.ctx }

type translator struct {
	conn   *grpc.ClientConn
	method method
}

func (tr translator) RoundTrip(r *http.Request) (*http.Response, error) {
	outgoing, trailer := metadata.MD{}, metadata.MD{}
	for name, values := range r.Header {
		outgoing.Set(name, values...)
	}
	ctx, service := metadata.NewOutgoingContext(r.Context(), outgoing), strings.Split(r.URL.Path, "/")[1]
	body, err := tr.method.call(ctx, tr.conn, service, r.URL.RawQuery, grpc.Trailer(&trailer))

	response := &http.Response{Header: http.Header{}, Body: io.NopCloser(strings.NewReader(body + status.Convert(err).Message()))}
	for name, values := range trailer {
		response.Header[http.CanonicalHeaderKey(name)] = values
	}
	for httpStatus, code := range codeOfStatus {
		if response.StatusCode = httpStatus; code == status.Code(err) {
			return response, nil
		}
	}
	return nil, err
}

func TestQuickRefusalsDoNotTeachAdaptive(t *testing.T) {
	adaptertest.RunQuickRefusals(t, func(guards []*nethttp.Guard, work func()) func(string) bool {
		var handle grpc.UnaryHandler = func(context.Context, any) (any, error) { work(); return new(message), nil }
		for _, guard := range slices.Backward(guards) {
			intercept, next := grpcmw.Unary(guard), handle
			handle = func(ctx context.Context, request any) (any, error) {
				return intercept(ctx, request, &grpc.UnaryServerInfo{FullMethod: "/do/Unary"}, next)
			}
		}
		return func(user string) bool {
			_, err := handle(metadata.NewIncomingContext(context.Background(), metadata.Pairs("x-user", user)), nil)
			return err == nil
		}
	})
}
