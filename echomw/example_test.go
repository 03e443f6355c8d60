package echomw_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/echomw"
	"github.com/ratelimit/ratelimit/keyfuncs"
)

func ExampleLimit() {
	app := echo.New()
	app.Use(echomw.Limit(core.SlidingWindow(1, time.Minute), keyfuncs.Route()))
	app.GET("/users/:id", func(echo.Context) error { return nil })

	for _, path := range []string{"/users/1", "/users/2"} {
		w := httptest.NewRecorder()
		app.ServeHTTP(w, httptest.NewRequest(http.MethodGet, path, nil))
		fmt.Println(w.Code)
	}
	// Output:
	// 200
	// 429
}
