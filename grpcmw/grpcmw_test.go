package grpcmw_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/grpcmw"
	"github.com/ratelimit/ratelimit/internal/harness"
	"github.com/ratelimit/ratelimit/keyfuncs"
	"github.com/ratelimit/ratelimit/nethttp"
)

// What gRPC does in its own way.

// expect calls a service once for each code.
func (m method) expect(t *testing.T, conn *grpc.ClientConn, service string, want ...codes.Code) {
	t.Helper()
	for i, code := range want {
		if _, err := m.call(t.Context(), conn, service, ""); status.Code(err) != code {
			t.Fatalf("%s, try %d: got %v, want %v", service, i+1, err, code)
		}
	}
}

// describe makes a call, and returns its code, pushback and details as text.
func (m method) describe(t *testing.T, conn *grpc.ClientConn) string {
	var trailer metadata.MD
	_, err := m.call(t.Context(), conn, "do", "", grpc.Trailer(&trailer))
	text := fmt.Sprint(status.Code(err), " ", trailer["grpc-retry-pushback-ms"])
	for _, detail := range status.Convert(err).Details() {
		switch detail := detail.(type) {
		case *errdetails.RetryInfo:
			text += " retry=" + detail.RetryDelay.AsDuration().String()
		case *errdetails.QuotaFailure:
			text += " quota=" + detail.Violations[0].Subject
		}
	}
	return text
}

func TestWhatARefusalSays(t *testing.T) {
	bothKinds(t, func(t *testing.T, m method) {
		now, ip := time.Now(), keyfuncs.IP()
		stopped := nethttp.WithStore(core.NewMemory(core.WithClock(func() time.Time { return now })), "api")
		broken := nethttp.WithStore(harness.BrokenStore(core.NewMemory(), context.DeadlineExceeded), "api")
		redirect := nethttp.OnRefused(func(w http.ResponseWriter, _ *http.Request, _ nethttp.Refusal) { w.WriteHeader(http.StatusFound) })
		for want, guard := range map[string]*nethttp.Guard{
			"ResourceExhausted [1501] retry=1.5002s quota=only": guardOf(t, nethttp.Rule{Policy: core.FixedWindow(1, 1500200*time.Microsecond), Key: ip}, stopped),
			"ResourceExhausted [-1] quota=only":                 guardOf(t, nethttp.Rule{Policy: once, Key: ip, Cost: func(*http.Request) int { return 2 }}),
			"PermissionDenied []":                               guardOf(t, nethttp.Rule{Policy: core.NoAccess(), Key: ip}, redirect),
			"Unavailable [1000] retry=1s":                       guardOf(t, nethttp.Rule{Policy: once, Key: ip}, broken),
		} {
			conn := serve(t, echo, guard)
			if m.describe(t, conn); m.describe(t, conn) != want {
				t.Errorf("got %q, want %q", m.describe(t, conn), want)
			}
		}
	})
}

// The backoff is an hour, so only the pushback lets the retry happen. There is one retry, so it must not come too early.
const retryPolicy = `{"methodConfig": [{"name": [{"service": "do"}], "retryPolicy": {"maxAttempts": 2,
	"initialBackoff": "3600s", "maxBackoff": "3600s", "backoffMultiplier": 1, "retryableStatusCodes": ["RESOURCE_EXHAUSTED"]}}]}`

func TestAClientsOwnRetryWaitsJustLongEnough(t *testing.T) {
	bothKinds(t, func(t *testing.T, m method) {
		// The first guard admits each attempt, and must not spoil the retry by sending headers.
		guards := []*nethttp.Guard{nethttp.Single(core.FixedWindow(99, time.Hour), keyfuncs.IP()), nethttp.Single(core.SlidingLog(1, 200*time.Millisecond), keyfuncs.IP())}
		conn := dial(t, listen(t, echo, guards), grpc.WithDefaultServiceConfig(retryPolicy))
		ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
		defer cancel()
		for range 3 {
			_, err := m.call(ctx, conn, "do", "")
			harness.Must(t, err)
		}
	})
}

func TestTheGuardSeesACallAsARequest(t *testing.T) {
	bothKinds(t, func(t *testing.T, m method) {
		var seen atomic.Value
		conn := serve(t, echo, nethttp.Single(once, keyfuncs.Func(func(r *http.Request) (string, error) {
			route, err := keyfuncs.Join(keyfuncs.Route(), keyfuncs.Host(), keyfuncs.IP()).Key(r)
			seen.Store(fmt.Sprint(r.Method, " ", r.URL, " ", r.Header["X-Api-Key"], " ", strings.Count(route, "127.0.0.1"), strings.Contains(route, "POST /do/"+string(m))))
			return "", err
		})))
		_, err := m.call(metadata.AppendToOutgoingContext(t.Context(), "x-api-key", "a", "x-api-key", "b"), conn, "do", "")
		if want := "POST /do/" + string(m) + " [a b] 2 true"; err != nil || seen.Load() != want {
			t.Errorf("got %q and %v, want %q", seen.Load(), err, want)
		}
	})
}

func TestRulesByMethod(t *testing.T) {
	bothKinds(t, func(t *testing.T, m method) {
		conn := serve(t, echo, guardOf(t, nethttp.Rule{Policy: once, Key: keyfuncs.IP(), When: nethttp.Paths("/do/")}))
		m.expect(t, conn, "do", codes.OK, codes.ResourceExhausted)
		m.expect(t, conn, "users", codes.OK, codes.OK)
		if err := conn.Invoke(t.Context(), "do/"+string(m), new(message), new(message)); err == nil {
			t.Error("a method without its first slash avoided the rule")
		}

		conn = serve(t, echo, nethttp.Single(once, keyfuncs.Route()))
		m.expect(t, conn, "do", codes.OK, codes.ResourceExhausted)
		m.expect(t, conn, "users", codes.OK, codes.ResourceExhausted)
	})
}

func TestUnknownMethodsShareOneRoute(t *testing.T) {
	unknown := grpc.UnknownServiceHandler(func(any, grpc.ServerStream) error { return status.Error(codes.NotFound, "") })
	conn := dial(t, listen(t, echo, []*nethttp.Guard{nethttp.Single(once, keyfuncs.Route())}, unknown))
	unary.expect(t, conn, "one", codes.NotFound)
	unary.expect(t, conn, "another", codes.ResourceExhausted)
}

func TestAnUnknownMethodReadsTheQuotaThatItWasChargedTo(t *testing.T) {
	guard := guardOf(t, nethttp.Rule{Policy: once, Key: keyfuncs.Route()})
	unknown := grpc.UnknownServiceHandler(func(_ any, s grpc.ServerStream) error {
		d, err := guard.QuotaOf(grpcmw.Request(s.Context()), "only").Peek(s.Context())
		if err != nil || d.Used != 1 {
			t.Errorf("%d are used, with the error %v; want 1", d.Used, err)
		}
		return status.Error(codes.NotFound, "")
	})
	unary.expect(t, dial(t, listen(t, echo, []*nethttp.Guard{guard}, unknown)), "one", codes.NotFound)
}

func TestCountsSeesTheHTTPStatusOfTheCode(t *testing.T) {
	errs := []error{errors.New("plain"), context.DeadlineExceeded, fmt.Errorf("wrapped: %w", status.Error(codes.NotFound, ""))}
	for code := range codes.Unauthenticated + 1 {
		errs = append(errs, status.Error(code, ""))
	}
	want := []int{500, 504, 404, 200, 499, 500, 400, 504, 404, 409, 403, 429, 400, 409, 400, 501, 500, 503, 500, 401}
	bothKinds(t, func(t *testing.T, m method) {
		statuses := make(chan int, len(errs))
		conn := serve(t, func(_ context.Context, request string) (string, error) {
			i, _ := strconv.Atoi(request)
			return "", errs[i]
		}, guardOf(t, nethttp.Rule{Policy: once, Key: keyfuncs.IP(), Counts: func(status int) bool { statuses <- status; return false }}))
		var got []int
		for i := range errs {
			_, _ = m.call(t.Context(), conn, "do", strconv.Itoa(i))
			got = append(got, <-statuses)
		}
		if !slices.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	})
}

func TestAStreamIsChargedOnceAndHoldsItsPermit(t *testing.T) {
	conn := serve(t, echo, nethttp.Single(core.All(core.Concurrency(1), core.FixedWindow(2, time.Hour)), keyfuncs.IP()))
	open, err := conn.NewStream(t.Context(), &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, "/do/Stream")
	harness.Must(t, err)
	for range 5 {
		harness.Must(t, open.SendMsg(new(message)))
		harness.Must(t, open.RecvMsg(new(message)))
	}
	unary.expect(t, conn, "do", codes.ResourceExhausted)
	harness.Must(t, open.CloseSend())
	if err := open.RecvMsg(new(message)); !errors.Is(err, io.EOF) {
		t.Fatal(err)
	}
	unary.expect(t, conn, "do", codes.OK, codes.ResourceExhausted)
}

func TestOneQuotaForHTTPAndGRPC(t *testing.T) {
	guard := guardOf(t, nethttp.Rule{Policy: core.FixedWindow(5, time.Hour), Key: keyfuncs.Header("X-API-Key")})
	r := httptest.NewRequest(http.MethodGet, "/", nil)
	r.Header.Set("X-API-Key", "ann")
	guard.Handler(http.NotFoundHandler()).ServeHTTP(httptest.NewRecorder(), r)

	conn := serve(t, func(ctx context.Context, _ string) (string, error) {
		d, err := guard.QuotaOf(grpcmw.Request(ctx), "only").Peek(ctx)
		return strconv.Itoa(d.Used), err
	}, guard)
	if used, err := unary.call(metadata.AppendToOutgoingContext(t.Context(), "x-api-key", "ann"), conn, "do", ""); used != "2" {
		t.Errorf("got %q and %v, want 2", used, err)
	}
}
