package adaptertest

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/core/redisstore"
	"github.com/ratelimit/ratelimit/internal/redistest"
	"github.com/ratelimit/ratelimit/keyfuncs"
	"github.com/ratelimit/ratelimit/nethttp"
)

// The rig's clock starts half a second after this Unix time.
const startSecond = 1_800_000_000

// A rig is one adapter's app on a loopback server, with a store whose clock the test moves.
type rig struct {
	*testing.T
	Adapter
	store   core.Store
	elapsed atomic.Int64
	guards  int
	log     lockedBuffer

	handler atomic.Pointer[http.HandlerFunc]
	handled atomic.Int64
	// presetHeaders are set on each response before the guards run.
	presetHeaders http.Header
	// endsContexts makes each request reach the guards with a context that has ended.
	endsContexts bool
	url          string
	client       *http.Client
}

type lockedBuffer struct {
	sync.Mutex
	text bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.Lock()
	defer b.Unlock()
	return b.text.Write(p)
}

func (b *lockedBuffer) String() string {
	b.Lock()
	defer b.Unlock()
	return b.text.String()
}

var stores = map[string]func(*testing.T, func() time.Time) core.Store{
	"memory": func(_ *testing.T, now func() time.Time) core.Store { return core.NewMemory(core.WithClock(now)) },
	"redis": func(t *testing.T, now func() time.Time) core.Store {
		return redisstore.New(redistest.Any(t), redisstore.WithClock(now), redisstore.WithTimeout(time.Minute))
	},
}

func answerAsAsked(w http.ResponseWriter, r *http.Request) {
	switch asked := r.URL.Query().Get("status"); asked {
	case "":
	case "panic":
		panic(http.ErrAbortHandler)
	default:
		status, _ := strconv.Atoi(asked)
		w.WriteHeader(status)
	}
}

// handle sets what the app's routes do. At first they answer with the status in the query.
func (r *rig) handle(handler http.HandlerFunc) { r.handler.Store(&handler) }

func (r *rig) advance(d time.Duration) { r.elapsed.Add(int64(d)) }

func (r *rig) guard(rules []nethttp.Rule, options ...nethttp.Option) *nethttp.Guard {
	r.Helper()
	r.guards++
	guard, err := nethttp.New(rules, append([]nethttp.Option{
		nethttp.WithStore(r.store, strconv.Itoa(r.guards)), nethttp.WithLogger(slog.New(slog.NewTextHandler(&r.log, nil))),
	}, options...)...)
	if err != nil {
		r.Fatal(err)
	}
	return guard
}

func one(policy core.Policy, key keyfuncs.Key) []nethttp.Rule {
	return []nethttp.Rule{{Name: "only", Policy: policy, Key: key}}
}

func (r *rig) limit(policy core.Policy, key keyfuncs.Key, options ...nethttp.Option) {
	r.serve(r.guard(one(policy, key), options...))
}

func (r *rig) serve(guards ...*nethttp.Guard) {
	app := App{Guards: guards, Headers: http.Header{"Access-Control-Allow-Origin": {"*"}}, Context: r.prepareContext}
	maps.Copy(app.Headers, r.presetHeaders)
	app.Handler = http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		r.handled.Add(1)
		(*r.handler.Load())(w, req)
	})
	r.url, r.client = r.Start(r.T, app)
}

func (r *rig) prepareContext(ctx context.Context) context.Context {
	if r.endsContexts {
		var cancel context.CancelFunc
		ctx, cancel = context.WithCancel(ctx)
		cancel()
	}
	return ctx
}

// A reply has status 0 if the connection was dropped.
type reply struct {
	status int
	header http.Header
	body   string
}

// send takes a request as "METHOD /target Header:value ...".
func (r *rig) send(line string) reply {
	fields := strings.Fields(line)
	req, err := http.NewRequestWithContext(r.Context(), fields[0], r.url+fields[1], nil)
	if err != nil {
		r.Error(err)
		return reply{}
	}
	for _, field := range fields[2:] {
		name, value, _ := strings.Cut(field, ":")
		req.Header.Add(name, value)
	}
	response, err := r.client.Do(req)
	if err != nil {
		return reply{}
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return reply{response.StatusCode, response.Header, string(body)}
}

// expect sends the request once for each status.
func (r *rig) expect(line string, statuses ...int) (last reply) {
	r.Helper()
	for i, want := range statuses {
		if last = r.send(line); last.status != want {
			r.Fatalf("%.80s, try %d: got %+v, want %d", line, i+1, last, want)
		}
	}
	return last
}

// has checks pairs of a header's name and its only value, which is "" if it must be absent.
func (r *rig) has(got reply, pairs ...string) {
	r.Helper()
	for pair := range slices.Chunk(pairs, 2) {
		if value := strings.Join(got.header.Values(pair[0]), "|"); value != pair[1] {
			r.Errorf("%s is %q, want %q", pair[0], value, pair[1])
		}
	}
}

func (r *rig) is(what string, holds bool) {
	if r.Helper(); !holds {
		r.Errorf("not so: %s; the log is %q", what, r.log.String())
	}
}

const (
	limit     = "X-RateLimit-Limit"
	remaining = "X-RateLimit-Remaining"
	reset     = "X-RateLimit-Reset"
	retry     = "Retry-After"
)

// ip believes the test's X-Forwarded-For, so that it can be many clients.
var ip = keyfuncs.IP(keyfuncs.TrustProxies("127.0.0.1"))
