package ginmw_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/ginmw"
	"github.com/ratelimit/ratelimit/keyfuncs"
)

func ExampleLimit() {
	gin.SetMode(gin.ReleaseMode)
	app := gin.New()
	app.Use(ginmw.Limit(core.SlidingWindow(1, time.Minute), keyfuncs.Route()))
	app.GET("/users/:id", func(*gin.Context) {})

	for _, path := range []string{"/users/1", "/users/2"} {
		w := httptest.NewRecorder()
		app.ServeHTTP(w, httptest.NewRequest(http.MethodGet, path, nil))
		fmt.Println(w.Code)
	}
	// Output:
	// 200
	// 429
}
