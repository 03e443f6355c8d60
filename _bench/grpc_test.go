package bench

import (
	"context"
	"errors"
	"net"
	"strconv"
	"sync"
	"testing"
	"time"

	grpcratelimit "github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors/ratelimit"
	"golang.org/x/time/rate"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"

	"github.com/ratelimit/ratelimit/grpcmw"
	"github.com/ratelimit/ratelimit/keyfuncs"
	"github.com/ratelimit/ratelimit/nethttp"
)

// rateLimiters is a rate.Limiter for each key, as apps write it. It never drops a key.
type rateLimiters struct {
	burst int
	mu    sync.Mutex
	byKey map[string]*rate.Limiter
}

func newRateLimiters(burst int) *rateLimiters {
	return &rateLimiters{burst: burst, byKey: make(map[string]*rate.Limiter)}
}

func (ls *rateLimiters) of(key string) *rate.Limiter {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if ls.byKey[key] == nil {
		ls.byKey[key] = rate.NewLimiter(rate.Every(refill), ls.burst)
	}
	return ls.byKey[key]
}

// peerLimiter is the Limiter that go-grpc-middleware asks its users to write.
type peerLimiter struct {
	*rateLimiters
	sendsTrailers bool
}

var errOverLimit = errors.New("over the limit")

func (l peerLimiter) Limit(ctx context.Context) error {
	client, _ := peer.FromContext(ctx)
	host, _, _ := net.SplitHostPort(client.Addr.String())
	limiter, now := l.of(host), time.Now()
	allowed := limiter.AllowN(now, 1)
	if l.sendsTrailers {
		_ = grpc.SetTrailer(ctx, metadata.Pairs("x-ratelimit-limit", strconv.Itoa(l.burst),
			"x-ratelimit-remaining", strconv.Itoa(int(limiter.TokensAt(now))), "x-ratelimit-reset", strconv.FormatInt(now.Add(refill).Unix(), 10)))
	}
	if !allowed {
		return errOverLimit
	}
	return nil
}

type discardingStream struct{ grpc.ServerTransportStream }

func (discardingStream) SetTrailer(metadata.MD) error { return nil }

func intercepting(name string, build func() grpc.UnaryServerInterceptor) contender {
	return contender{name, func(*testing.B) (func() worker, func()) {
		intercept, info := build(), &grpc.UnaryServerInfo{FullMethod: "/shop.Orders/Get"}
		return func() worker {
			client, incoming := new(peer.Peer), metadata.Pairs(":authority", "api.example.com", "content-type", "application/grpc", "user-agent", "grpc-go/1.85.0")
			ctx := grpc.NewContextWithServerTransportStream(metadata.NewIncomingContext(peer.NewContext(background, client), incoming), discardingStream{})
			return func(i int) bool {
				client.Addr = clientAddrs[i]
				_, err := intercept(ctx, nil, info, func(context.Context, any) (any, error) { return nil, nil })
				return err == nil
			}
		}, nothing
	}}
}

func BenchmarkGRPC(b *testing.B) {
	comparison("gRPC unary interceptor: by address, 8192 clients (ns)")
	for _, work := range []struct {
		row     string
		quota   int
		headers nethttp.Headers
	}{{"Admitted, three trailers", plenty, nethttp.XRateLimit}, {"Admitted, no trailers", plenty, nethttp.NoHeaders}, {"Refused", 1, nethttp.XRateLimit}} {
		compare(work.row, load{size: len(clients), callers: 1, refused: work.quota == 1}.race(b, work.row,
			intercepting("go-grpc-middleware on x/time/rate", func() grpc.UnaryServerInterceptor {
				return grpcratelimit.UnaryServerInterceptor(peerLimiter{newRateLimiters(work.quota), work.headers != nethttp.NoHeaders})
			}),
			intercepting(ours+"token bucket", func() grpc.UnaryServerInterceptor {
				return grpcmw.Unary(nethttp.Single(tokenBucket(work.quota), keyfuncs.IP(), nethttp.WithHeaders(work.headers)))
			})), nanoseconds)
	}
}
