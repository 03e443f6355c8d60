package grpcmw_test

import (
	"context"
	"net"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/grpcmw"
	"github.com/ratelimit/ratelimit/internal/harness"
	"github.com/ratelimit/ratelimit/nethttp"
)

var once = core.FixedWindow(1, time.Hour)

type message = wrapperspb.StringValue

// A handler answers one message.
type handler func(ctx context.Context, request string) (string, error)

func echo(_ context.Context, request string) (string, error) { return request, nil }

// A method is one of the two kinds of call, which take one message and return one.
type method string

const (
	unary  method = "Unary"
	stream method = "Stream"
)

func bothKinds(t *testing.T, test func(*testing.T, method)) {
	for _, m := range []method{unary, stream} {
		t.Run(string(m), func(t *testing.T) { test(t, m) })
	}
}

func serviceOf(name string, handle handler) *grpc.ServiceDesc {
	answer := func(ctx context.Context, request any) (any, error) {
		text, err := handle(ctx, request.(*message).Value)
		return wrapperspb.String(text), err
	}
	return &grpc.ServiceDesc{
		ServiceName: name, HandlerType: (*any)(nil),
		Methods: []grpc.MethodDesc{{MethodName: string(unary), Handler: func(_ any, ctx context.Context, decode func(any) error, intercept grpc.UnaryServerInterceptor) (any, error) {
			request := new(message)
			if err := decode(request); err != nil {
				return nil, err
			}
			return intercept(ctx, request, &grpc.UnaryServerInfo{FullMethod: "/" + name + "/" + string(unary)}, answer)
		}}},
		Streams: []grpc.StreamDesc{{StreamName: string(stream), ClientStreams: true, ServerStreams: true, Handler: func(_ any, s grpc.ServerStream) error {
			for request := new(message); s.RecvMsg(request) == nil; {
				response, err := answer(s.Context(), request)
				if err == nil {
					err = s.SendMsg(response)
				}
				if err != nil {
					return err
				}
			}
			return nil
		}}},
	}
}

// listen serves the services "do" and "users" behind the guards, on loopback until the test ends.
func listen(t *testing.T, handle handler, guards []*nethttp.Guard, options ...grpc.ServerOption) (addr string) {
	for _, guard := range guards {
		options = append(options, grpc.ChainUnaryInterceptor(grpcmw.Unary(guard)), grpc.ChainStreamInterceptor(grpcmw.Stream(guard)))
	}
	server := grpc.NewServer(options...)
	server.RegisterService(serviceOf("do", handle), struct{}{})
	server.RegisterService(serviceOf("users", handle), struct{}{})
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	harness.Must(t, err)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return listener.Addr().String()
}

func dial(t *testing.T, addr string, options ...grpc.DialOption) *grpc.ClientConn {
	conn, err := grpc.NewClient(addr, append(options, grpc.WithTransportCredentials(insecure.NewCredentials()))...)
	harness.Must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func serve(t *testing.T, handle handler, guards ...*nethttp.Guard) *grpc.ClientConn {
	return dial(t, listen(t, handle, guards))
}

// call sends one message to the method of a service. A client that makes a unary call cannot tell which kind serves it.
func (m method) call(ctx context.Context, conn *grpc.ClientConn, service, request string, options ...grpc.CallOption) (string, error) {
	response := new(message)
	err := conn.Invoke(ctx, "/"+service+"/"+string(m), wrapperspb.String(request), response, options...)
	return response.Value, err
}

func guardOf(t *testing.T, rule nethttp.Rule, options ...nethttp.Option) *nethttp.Guard {
	t.Helper()
	rule.Name = "only"
	guard, err := nethttp.New([]nethttp.Rule{rule}, options...)
	harness.Must(t, err)
	return guard
}
