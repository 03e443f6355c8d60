package outbound_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/keyfuncs"
	"github.com/ratelimit/ratelimit/nethttp/outbound"
)

func ExampleTransport() {
	api := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer api.Close()

	client := &http.Client{Transport: outbound.Transport(http.DefaultTransport, core.LeakyBucket(50, time.Second), keyfuncs.Host())}

	start := time.Now()
	for range 6 {
		response, err := client.Get(api.URL)
		if err != nil {
			log.Print(err)
			return
		}
		response.Body.Close()
	}
	fmt.Println("six calls took five gaps of 20 ms:", time.Since(start) > 99*time.Millisecond)
	// Output: six calls took five gaps of 20 ms: true
}
