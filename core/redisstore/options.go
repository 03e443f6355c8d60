package redisstore

import (
	"fmt"
	"log/slog"
	"strings"
	"time"
)

// An Option configures [New]. The functions that make one panic on an invalid argument.
type Option func(*config)

type config struct {
	prefix   string
	timeout  time.Duration
	clock    func() time.Time // nil for Redis's
	logger   *slog.Logger
	outage   outageMode
	replicas int64
	lease    time.Duration
	// errorLogPause is the time between logs of an error that does not pass.
	errorLogPause time.Duration
}

type outageMode uint8

const (
	limitLocally outageMode = iota
	admitAll
	failAll
)

func defaults() config {
	return config{prefix: "ratelimit", timeout: 250 * time.Millisecond, replicas: 1, lease: 10 * time.Second, errorLogPause: time.Minute}
}

// WithPrefix sets what the names of keys begin with, in place of "ratelimit". A colon follows it.
func WithPrefix(prefix string) Option {
	prefix = strings.TrimSuffix(prefix, ":")
	if prefix == "" || strings.ContainsAny(prefix, "{}") {
		panic(fmt.Sprintf(`ratelimit: redisstore.WithPrefix(%q): use a word such as "shop", with no braces, which would put every key on one node`, prefix))
	}
	return func(c *config) { c.prefix = prefix }
}

// WithTimeout sets for how long Redis may be silent before that is an outage, in place of 250 ms. While
// Redis answers, a decision may wait its turn for 2 s, or for twice the timeout if that is longer.
func WithTimeout(d time.Duration) Option {
	if d < time.Millisecond {
		panic(fmt.Sprintf("ratelimit: redisstore.WithTimeout(%v): use 1ms or more, such as 100*time.Millisecond", d))
	}
	return func(c *config) { c.timeout = d }
}

// WithClock decides on the caller's clock, such as time.Now, for hosts that forbid TIME in scripts. The
// replicas' clocks must then agree.
func WithClock(now func() time.Time) Option { return func(c *config) { c.clock = now } }

// WithLogger sets where outages are reported, in place of slog's default.
func WithLogger(logger *slog.Logger) Option { return func(c *config) { c.logger = logger } }

// WithReplicas gives this process 1/n of what each key has left during an outage, so that n replicas
// together admit about one quota. By default each replica may admit all that is left.
func WithReplicas(n int) Option {
	if n < 1 || n > 100_000 {
		panic(fmt.Sprintf("ratelimit: redisstore.WithReplicas(%d): give the number of replicas, from 1 to 100000", n))
	}
	return func(c *config) { c.outage, c.replicas = limitLocally, int64(n) }
}

// FailOpen admits every request during an outage, and when the backlog is too long. They are never counted.
func FailOpen() Option { return func(c *config) { c.outage = admitAll } }

// FailClosed gives [core.ErrUnavailable] during an outage, which the middleware answers with 503.
func FailClosed() Option { return func(c *config) { c.outage = failAll } }
