// Gateway sells access to a language model. It limits each customer's requests and tokens a minute, and
// its tokens a month from its billing day. The limits on addresses are in a file, and operators have a page.
//
//	go run ./gateway -redis localhost:6379
//	curl -iN -H 'Authorization: Bearer sk-acme' -d '{"prompt":"Say this again","max_tokens":50}' localhost:8080/v1/completions
//	curl -H 'Authorization: Bearer sk-acme' localhost:8080/v1/usage
//
// The page's password is $OPERATOR_PASSWORD. Without that, the gateway makes one and prints it.
package main

import (
	"context"
	"crypto/rand"
	"flag"
	"fmt"
	"log"
	"net"
	"net/url"
	"os"

	"github.com/gin-gonic/gin"
	"github.com/redis/go-redis/v9"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/core/redisstore"
)

func main() {
	addr := flag.String("addr", "localhost:8080", "where to listen")
	redisAddr := flag.String("redis", "", "the Redis that replicas share; without one, counts stay in memory")
	ruleFile := flag.String("rules", "gateway/limits.yaml", "the file with the limits on addresses")
	traffic := flag.Bool("traffic", false, "make up some traffic, so that the operator's page has something to show")
	flag.Parse()

	listener, err := net.Listen("tcp", *addr)
	if err != nil {
		log.Fatal(err)
	}
	c := config{store: core.NewMemory(), ruleFile: *ruleFile, password: os.Getenv("OPERATOR_PASSWORD"), model: repeatPrompt}
	if *redisAddr != "" {
		c.store = redisstore.New(redis.NewClient(&redis.Options{Addr: *redisAddr}))
	}
	page := url.URL{Scheme: "http", Host: listener.Addr().String(), Path: "/limits/"}
	if c.password == "" {
		c.password = rand.Text()
		page.User = url.UserPassword("operator", c.password)
	}

	gin.SetMode(gin.ReleaseMode)
	ctx := context.Background()
	app, err := newGateway(ctx, c)
	if err != nil {
		log.Fatal(err)
	}
	if *traffic {
		go makeTraffic(ctx, app)
	}
	fmt.Println("The operator's page is at", page.String())
	log.Fatal(app.RunListener(listener))
}
