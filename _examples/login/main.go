// Login is a sign-in form on echo. Five failures for one account from one address in 15 minutes bring
// a ban of an hour. One address may fail 100 times an hour on all accounts together. Right passwords
// use up nothing.
//
//	go run ./login
//	curl -i -d account=ann -d password=guess localhost:8080/login
package main

import (
	"crypto/subtle"
	"flag"
	"log"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/labstack/echo/v4"
	"github.com/labstack/echo/v4/middleware"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/echomw"
	"github.com/ratelimit/ratelimit/keyfuncs"
	"github.com/ratelimit/ratelimit/nethttp"
)

func main() {
	addr := flag.String("addr", "localhost:8080", "where to listen")
	flag.Parse()
	app, err := newApp(func(_, password string) bool { return password == "correct horse" }, os.Getenv("SUPPORT_TOKEN"))
	if err != nil {
		log.Fatal(err)
	}
	log.Fatal(app.Start(*addr))
}

// accountName is the one spelling that both the limit and the password check use.
func accountName(r *http.Request) string {
	return strings.ToLower(strings.TrimSpace(r.FormValue("account")))
}

func newApp(checkPassword func(account, password string) bool, supportToken string) (*echo.Echo, error) {
	account := keyfuncs.Func(func(r *http.Request) (string, error) { return accountName(r), nil })
	failed := func(status int) bool { return status == http.StatusUnauthorized }
	guard, err := nethttp.New([]nethttp.Rule{
		{Name: "failures", Policy: core.SlidingLog(5, 15*time.Minute).Ban(time.Hour), Key: keyfuncs.Join(account, keyfuncs.IP()), Counts: failed},
		// This stops an address that tries one password on many accounts.
		{Name: "address", Policy: core.SlidingWindow(100, time.Hour), Key: keyfuncs.IP(), Counts: failed},
	})
	if err != nil {
		return nil, err
	}

	app := echo.New()
	app.POST("/login", func(c echo.Context) error {
		if !checkPassword(accountName(c.Request()), c.FormValue("password")) {
			return echo.ErrUnauthorized
		}
		// Forget this account's typos. Never reset the address: an attacker could sign in to an account
		// of their own between guesses.
		if err := guard.QuotaOf(echomw.Request(c), "failures").Reset(c.Request().Context()); err != nil {
			log.Print(err)
		}
		return c.String(http.StatusOK, "welcome\n")
	}, echomw.From(guard))

	supportOnly := middleware.KeyAuth(func(token string, _ echo.Context) (bool, error) {
		return supportToken != "" && subtle.ConstantTimeCompare([]byte(token), []byte(supportToken)) == 1, nil
	})
	app.POST("/unlock", func(c echo.Context) error {
		if err := guard.Quota("failures", accountName(c.Request()), c.FormValue("address")).Reset(c.Request().Context()); err != nil {
			return echo.NewHTTPError(http.StatusBadRequest, err.Error())
		}
		return c.NoContent(http.StatusNoContent)
	}, supportOnly)
	return app, nil
}
