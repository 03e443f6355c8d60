package rulefile_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"

	"github.com/ratelimit/ratelimit/keyfuncs"
	"github.com/ratelimit/ratelimit/nethttp/rulefile"
)

func ExampleWatch() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	guard, err := rulefile.Watch(ctx, "testdata/limits.yaml", rulefile.Keys{"account": keyfuncs.User("account")})
	if err != nil {
		fmt.Println(err)
		return
	}

	mux := http.NewServeMux()
	mux.HandleFunc("POST /login", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) })
	handler := guard.Handler(mux)

	for range 6 {
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, httptest.NewRequest(http.MethodPost, "/login", nil))
		fmt.Print(w.Code, " ")
	}
	// Output: 401 401 401 401 401 429
}

func ExampleCheck() {
	fmt.Println(rulefile.Check("testdata/limits.yaml", rulefile.Keys{"account": keyfuncs.User("account")}))
	// Output: <nil>
}
