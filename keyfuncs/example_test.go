package keyfuncs_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"

	"github.com/ratelimit/ratelimit/keyfuncs"
)

func ExampleIP() {
	r := httptest.NewRequest(http.MethodGet, "/", nil)
	r.RemoteAddr = "10.0.0.1:443"
	r.Header.Set("X-Forwarded-For", "1.2.3.4, 198.51.100.7") // the client forged the first, and the proxy added the second

	fmt.Println(keyfuncs.IP(keyfuncs.TrustProxies("10.0.0.0/8")).Key(r))
	// Output: 198.51.100.7 <nil>
}

func ExampleUser() {
	type accountKey struct{}
	r := httptest.NewRequestWithContext(context.WithValue(context.Background(), accountKey{}, 42), http.MethodGet, "/", nil)

	fmt.Println(keyfuncs.User(accountKey{}).Key(r))
	// Output: 42 <nil>
}

func ExampleJoin() {
	tenant := keyfuncs.Func(func(r *http.Request) (string, error) { return r.URL.Query().Get("tenant"), nil })
	key := keyfuncs.Join(tenant, keyfuncs.Method())

	get, _ := key.Key(httptest.NewRequest(http.MethodGet, "/?tenant=acme", nil))
	post, _ := key.Key(httptest.NewRequest(http.MethodPost, "/?tenant=acme", nil))
	fmt.Println(get == post)
	// Output: false
}
