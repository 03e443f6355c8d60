// Flashsale is a shop on net/http. Each buyer gets one request a second, and checkout is paced for
// everyone together, so that the order system sees an even flow however the crowd arrives.
//
//	go run ./flashsale -pace 'leaky-bucket 20/s queue=100'
//	curl -i -X POST localhost:8080/checkout
package main

import (
	"flag"
	"fmt"
	"log"
	"net/http"
	"time"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/keyfuncs"
	"github.com/ratelimit/ratelimit/nethttp"
)

func main() {
	addr := flag.String("addr", "localhost:8080", "where to listen")
	proxies := flag.String("proxies", "", "the networks of the proxies in front, if any")
	var pace core.Policy
	flag.TextVar(&pace, "pace", core.LeakyBucket(20, time.Second).Queue(100), "the pace of checkouts")
	flag.Parse()

	app, err := newApp(keyfuncs.IP(keyfuncs.TrustProxies(*proxies)), pace, func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintln(w, "ordered")
	})
	if err != nil {
		log.Fatal(err)
	}
	log.Fatal(http.ListenAndServe(*addr, app))
}

func newApp(buyer keyfuncs.Key, pace core.Policy, checkout http.HandlerFunc) (http.Handler, error) {
	// Decided together: a request that the first rule refuses takes no turn from the second.
	guard, err := nethttp.New([]nethttp.Rule{
		{Name: "buyer", Policy: core.SlidingLog(1, time.Second), Key: buyer},
		{Name: "checkout", Policy: pace, Key: keyfuncs.Global(), When: nethttp.Paths("/checkout")},
	})
	if err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "on sale now") })
	mux.HandleFunc("POST /checkout", checkout)
	return guard.Handler(mux), nil
}
