// Saas is an API on gin with a limit on each address before authentication, and limits by plan after it.
//
//	go run ./saas -redis localhost:6379
//	curl -i -H 'X-API-Key: free-key' localhost:8080/v1/report
package main

import (
	"errors"
	"flag"
	"log"
	"net/http"
	"sync"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/redis/go-redis/v9"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/core/prommetrics"
	"github.com/ratelimit/ratelimit/core/redisstore"
	"github.com/ratelimit/ratelimit/ginmw"
	"github.com/ratelimit/ratelimit/keyfuncs"
	"github.com/ratelimit/ratelimit/nethttp"
)

type plan struct{ rate, quota core.Policy }

var plans = map[string]plan{
	"free":      {core.TokenBucket(10, time.Second), core.Calendar(10_000, core.Month, time.UTC)},
	"pro":       {core.TokenBucket(100, time.Second), core.Calendar(1_000_000, core.Month, time.UTC)},
	"suspended": {core.NoAccess(), core.NoAccess()},
}

func main() {
	addr := flag.String("addr", "localhost:8080", "where to listen")
	redisAddr := flag.String("redis", "", "the Redis that replicas share; without one, counts stay in memory")
	flag.Parse()

	var store core.Store = core.NewMemory()
	if *redisAddr != "" {
		store = redisstore.New(redis.NewClient(&redis.Options{Addr: *redisAddr}))
	}
	app, err := newApp(store)
	if err != nil {
		log.Fatal(err)
	}
	log.Fatal(app.Run(*addr))
}

func newApp(store core.Store) (*gin.Engine, error) {
	metrics, registry := prommetrics.New(), prometheus.NewRegistry()
	registry.MustRegister(metrics)
	observed := nethttp.WithObserver(metrics.Observe)

	account := keyfuncs.User("account")
	planOf := func(r *http.Request) plan { return r.Context().Value("plan").(plan) }
	guard, err := nethttp.New([]nethttp.Rule{
		{Name: "rate", Key: account, PolicyFor: func(r *http.Request) (core.Policy, error) { return planOf(r).rate, nil }},
		{Name: "quota", Key: account, PolicyFor: func(r *http.Request) (core.Policy, error) { return planOf(r).quota, nil }},
	}, nethttp.WithStore(store, "accounts"), observed)
	if err != nil {
		return nil, err
	}

	app := gin.New()
	app.GET("/metrics", gin.WrapH(promhttp.HandlerFor(registry, promhttp.HandlerOpts{})))

	customers := &directory{plans: map[string]string{"acme": "free", "globex": "pro", "initech": "suspended"}}
	byAddress := ginmw.Limit(core.TokenBucket(200, time.Second), keyfuncs.IP(), nethttp.WithStore(store, "addresses"), observed)
	api := app.Group("/v1", byAddress, customers.authenticate)
	api.GET("/report", ginmw.From(guard), func(c *gin.Context) { c.JSON(http.StatusOK, gin.H{"rows": 42}) })

	// These two are outside the guard, so that a customer who has run out can see it and pay.
	api.POST("/upgrade", customers.upgrade)
	api.GET("/usage", func(c *gin.Context) {
		d, err := guard.QuotaOf(ginmw.Request(c), "quota").Peek(c.Request.Context())
		switch {
		case errors.Is(err, core.ErrNoAccess):
			c.Status(http.StatusForbidden)
		case err != nil:
			_ = c.AbortWithError(http.StatusInternalServerError, err)
		default:
			c.JSON(http.StatusOK, gin.H{"limit": d.Limit, "remaining": d.Remaining, "resets": d.ResetAt().UTC()})
		}
	})
	return app, nil
}

// A directory stands in for the customer database.
type directory struct {
	sync.Mutex
	plans map[string]string
}

var accounts = map[string]string{"free-key": "acme", "pro-key": "globex", "suspended-key": "initech"}

func (d *directory) authenticate(c *gin.Context) {
	account, ok := accounts[c.GetHeader("X-API-Key")]
	if !ok {
		c.AbortWithStatus(http.StatusUnauthorized)
		return
	}
	d.Lock()
	defer d.Unlock()
	c.Set("account", account)
	c.Set("plan", plans[d.plans[account]])
}

func (d *directory) upgrade(c *gin.Context) {
	d.Lock()
	defer d.Unlock()
	d.plans[c.GetString("account")] = "pro"
	c.Status(http.StatusNoContent)
}
