// Demo starts a limited server on a free loopback port, sends it a burst, and prints the responses.
package main

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"time"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/keyfuncs"
	"github.com/ratelimit/ratelimit/nethttp"
)

func main() {
	if err := run(os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(out io.Writer) error {
	hello := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "hello") })
	policy := core.SlidingWindow(5, 10*time.Second)
	server := httptest.NewServer(nethttp.Limit(policy, keyfuncs.IP())(hello))
	defer server.Close()

	fmt.Fprintf(out, "%s limits each address to %v. Sending 8 requests.\n\n", server.URL, policy)
	for range 8 {
		response, err := server.Client().Get(server.URL)
		if err != nil {
			return err
		}
		response.Body.Close()
		fmt.Fprint(out, response.StatusCode)
		for _, name := range []string{"X-RateLimit-Limit", "X-RateLimit-Remaining", "X-RateLimit-Reset", "Retry-After"} {
			if value := response.Header.Get(name); value != "" {
				fmt.Fprintf(out, "  %s: %s", name, value)
			}
		}
		fmt.Fprintln(out)
	}
	return nil
}
