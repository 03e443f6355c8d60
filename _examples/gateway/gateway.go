package main

import (
	"context"
	"crypto/subtle"
	"errors"
	"math"
	"net/http"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/core/prommetrics"
	"github.com/ratelimit/ratelimit/ginmw"
	"github.com/ratelimit/ratelimit/keyfuncs"
	"github.com/ratelimit/ratelimit/nethttp"
	"github.com/ratelimit/ratelimit/nethttp/admin"
	"github.com/ratelimit/ratelimit/nethttp/rulefile"
)

type config struct {
	store    core.Store
	ruleFile string
	password string
	model    model
}

// planRules charge a request for the most tokens that it can use. complete settles the true number.
func planRules() []nethttp.Rule {
	account := keyfuncs.User("account")
	mostTokens := func(r *http.Request) int { return completionOf(r).mostTokens() }
	return []nethttp.Rule{
		{Name: "requests", Key: account, HeaderSuffix: "Requests", PolicyFor: func(r *http.Request) (core.Policy, error) {
			return core.TokenBucket(customerOf(r).requestsAMinute, time.Minute), nil
		}},
		{Name: "tokens", Key: account, HeaderSuffix: "Tokens", Cost: mostTokens, PolicyFor: func(r *http.Request) (core.Policy, error) {
			return core.TokenBucket(customerOf(r).tokensAMinute, time.Minute), nil
		}},
		{Name: "month", Key: account, HeaderSuffix: "Month", Cost: mostTokens, PolicyFor: func(r *http.Request) (core.Policy, error) {
			c := customerOf(r)
			return core.Calendar(c.tokensAMonth, core.Month, time.UTC).StartDay(c.billingDay), nil
		}},
	}
}

func newGateway(ctx context.Context, c config) (*gin.Engine, error) {
	metrics, registry := prommetrics.New(), prometheus.NewRegistry()
	registry.MustRegister(metrics)
	observed, refused := nethttp.WithObserver(metrics.Observe), ginmw.OnRefused(refuse)

	addresses, fileErr := rulefile.Watch(ctx, c.ruleFile, nil, nethttp.WithStore(c.store, "addresses"), observed, refused)
	plans, rulesErr := nethttp.New(planRules(), nethttp.WithStore(c.store, "plans"), nethttp.WithDecision(), observed, refused)
	if err := errors.Join(fileErr, rulesErr); err != nil {
		return nil, err
	}

	app := gin.New()
	api := app.Group("/v1", ginmw.From(addresses), authenticate)
	api.POST("/completions", readCompletion, ginmw.From(plans), c.model.complete)
	api.GET("/usage", usage(plans)) // outside the plan's rules, so that a customer who has run out can see it

	// These are outside both guards, so that operators cannot lock themselves out.
	operators := app.Group("/", c.askForPassword)
	operators.Any("/limits/", gin.WrapH(admin.Handler(c.isOperator, addresses, plans)))
	operators.GET("/metrics", gin.WrapH(promhttp.HandlerFor(registry, promhttp.HandlerOpts{})))
	return app, nil
}

func refuse(c *gin.Context, refusal nethttp.Refusal) {
	code := "rate_limit_exceeded"
	switch {
	case refusal.Status == http.StatusForbidden:
		code = "access_denied"
	case errors.Is(refusal.Err, core.ErrCostTooHigh):
		code = "request_too_large"
	case refusal.Rule == "month":
		code = "insufficient_quota"
	}
	c.JSON(refusal.Status, gin.H{"error": code, "limit": refusal.Rule})
}

func usage(plans *nethttp.Guard) gin.HandlerFunc {
	return func(c *gin.Context) {
		d, err := plans.QuotaOf(ginmw.Request(c), "month").Peek(c.Request.Context())
		switch {
		case errors.Is(err, core.ErrNoAccess):
			c.Status(http.StatusForbidden)
		case err != nil:
			_ = c.AbortWithError(http.StatusServiceUnavailable, err)
		case d.Limit == math.MaxInt:
			c.JSON(http.StatusOK, gin.H{"unlimited": true})
		default:
			c.JSON(http.StatusOK, gin.H{"used": d.Used, "limit": d.Limit, "renews": d.ResetAt().UTC(), "estimate": d.Degraded})
		}
	}
}

func (c config) isOperator(r *http.Request) bool {
	_, password, _ := r.BasicAuth()
	return password != "" && subtle.ConstantTimeCompare([]byte(password), []byte(c.password)) == 1
}

func (c config) askForPassword(g *gin.Context) {
	if !c.isOperator(g.Request) {
		g.Header("WWW-Authenticate", `Basic realm="operators"`)
		g.AbortWithStatus(http.StatusUnauthorized)
	}
}
