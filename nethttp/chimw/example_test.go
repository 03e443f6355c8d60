package chimw_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/go-chi/chi/v5"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/keyfuncs"
	"github.com/ratelimit/ratelimit/nethttp/chimw"
)

func ExampleLimit() {
	app := chi.NewRouter()
	app.Use(chimw.Limit(core.SlidingWindow(1, time.Minute), keyfuncs.Route()))
	app.Get("/users/{id}", func(http.ResponseWriter, *http.Request) {})

	for _, path := range []string{"/users/1", "/users/2"} {
		w := httptest.NewRecorder()
		app.ServeHTTP(w, httptest.NewRequest(http.MethodGet, path, nil))
		fmt.Println(w.Code)
	}
	// Output:
	// 200
	// 429
}
