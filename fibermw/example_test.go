package fibermw_test

import (
	"fmt"
	"log"
	"net/http/httptest"
	"time"

	"github.com/gofiber/fiber/v3"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/fibermw"
	"github.com/ratelimit/ratelimit/keyfuncs"
)

func ExampleLimit() {
	app := fiber.New()
	app.Use(fibermw.Limit(core.SlidingWindow(2, time.Minute), keyfuncs.IP()))
	app.Get("/", func(c fiber.Ctx) error { return c.SendString("hello") })

	for range 3 {
		response, err := app.Test(httptest.NewRequest(fiber.MethodGet, "/", nil), fiber.TestConfig{})
		if err != nil {
			log.Fatal(err)
		}
		response.Body.Close()
		fmt.Println(response.StatusCode, response.Header.Get("X-RateLimit-Remaining"))
	}
	// Output:
	// 200 1
	// 200 0
	// 429 0
}
