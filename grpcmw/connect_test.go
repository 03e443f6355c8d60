package grpcmw_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"

	"connectrpc.com/connect"

	"github.com/ratelimit/ratelimit/keyfuncs"
	"github.com/ratelimit/ratelimit/nethttp"
)

// connectRecipe is the one in docs/frameworks.md.
func connectRecipe() nethttp.Option {
	errorWriter := connect.NewErrorWriter()
	return nethttp.OnRefused(func(w http.ResponseWriter, r *http.Request, refusal nethttp.Refusal) {
		code := connect.CodeResourceExhausted
		if refusal.Status == http.StatusForbidden {
			code = connect.CodePermissionDenied
		}
		_ = errorWriter.Write(w, r, connect.NewError(code, errors.New(http.StatusText(refusal.Status))))
	})
}

func TestConnectClientsSeeResourceExhausted(t *testing.T) {
	mux := http.NewServeMux()
	mux.Handle("/do/Unary", connect.NewUnaryHandler("/do/Unary", func(context.Context, *connect.Request[message]) (*connect.Response[message], error) {
		return connect.NewResponse(new(message)), nil
	}))
	mux.Handle("/do/Stream", connect.NewServerStreamHandler("/do/Stream", func(context.Context, *connect.Request[message], *connect.ServerStream[message]) error {
		return nil
	}))
	for name, protocol := range map[string]connect.ClientOption{
		"Connect": connect.WithClientOptions(), "gRPC": connect.WithGRPC(), "gRPC-Web": connect.WithGRPCWeb(),
	} {
		server := httptest.NewUnstartedServer(nethttp.Limit(once, keyfuncs.IP(), connectRecipe())(mux))
		server.EnableHTTP2 = true
		server.StartTLS()
		t.Cleanup(server.Close)

		client := connect.NewClient[message, message](server.Client(), server.URL+"/do/Unary", protocol)
		if _, err := client.CallUnary(t.Context(), connect.NewRequest(new(message))); err != nil {
			t.Errorf("%s: the first call got %v", name, err)
		}
		_, err := client.CallUnary(t.Context(), connect.NewRequest(new(message)))
		if refused, ok := errors.AsType[*connect.Error](err); !ok || refused.Code() != connect.CodeResourceExhausted || refused.Meta().Get("Retry-After") == "" {
			t.Errorf("%s: the second call got %v", name, err)
		}

		client = connect.NewClient[message, message](server.Client(), server.URL+"/do/Stream", protocol)
		messages, err := client.CallServerStream(t.Context(), connect.NewRequest(new(message)))
		if err == nil && !messages.Receive() {
			err = messages.Err()
		}
		if connect.CodeOf(err) != connect.CodeResourceExhausted {
			t.Errorf("%s: the stream got %v", name, err)
		}
	}
}
