package admin_test

import (
	"crypto/subtle"
	"net/http"
	"os"
	"time"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/keyfuncs"
	"github.com/ratelimit/ratelimit/nethttp"
	"github.com/ratelimit/ratelimit/nethttp/admin"
)

func ExampleHandler() {
	guard := nethttp.Single(core.SlidingWindow(100, time.Minute), keyfuncs.IP())
	token := []byte(os.Getenv("OPERATOR_TOKEN"))
	isOperator := func(r *http.Request) bool {
		return len(token) > 0 && subtle.ConstantTimeCompare([]byte(r.Header.Get("X-Operator-Token")), token) == 1
	}

	mux := http.NewServeMux()
	mux.Handle("/limits/", http.StripPrefix("/limits", admin.Handler(isOperator, guard)))
	mux.Handle("/", guard.Handler(http.NotFoundHandler()))
}
