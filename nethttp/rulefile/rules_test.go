package rulefile_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/ratelimit/ratelimit/keyfuncs"
	"github.com/ratelimit/ratelimit/nethttp"
	"github.com/ratelimit/ratelimit/nethttp/rulefile"
)

func TestMatchCoversEveryWayToTheHandler(t *testing.T) {
	a := startApp(t, newFile(t, oneRule("key: global", "limit: no-access", "match: [GET /report, DELETE /files/, PUT]")))
	for _, line := range []string{
		"GET /report", "HEAD /report", "get /report", "head /report", "GET /report/", "GET //report", "GET /REPORT", "GET /%72eport", "GET /a/../report",
		"DELETE /files/a", "DELETE /files/../a", "POST /files/a?_method=delete", "PUT /anything",
	} {
		a.admits(0, line)
	}
	a.admits(0, "POST /files/a", "X-HTTP-Method-Override: DELETE")
	for _, line := range []string{"POST /report", "GET /reports", "GET /files/a", "GET /files/a?_method=DELETE", "POST /other?_method=DELETE"} {
		a.admits(20, line)
	}
}

func TestSkipExemptsOnlyThePlainSpelling(t *testing.T) {
	path := newFile(t, "skip: [GET /healthz, /static/]\n"+oneRule("key: global", "limit: no-access"))
	a := startApp(t, path, nethttp.Skip(nethttp.Paths("/from-code")))
	for _, line := range []string{"GET /healthz", "HEAD /healthz", "POST /static/a.css", "GET /from-code"} {
		a.admits(20, line)
	}
	for _, line := range []string{"POST /healthz", "POST /healthz?_method=GET", "get /healthz", "GET /HEALTHZ", "GET /static/../api"} {
		a.admits(0, line)
	}
}

func TestAMethodOverrideRemovesASkip(t *testing.T) {
	a := startApp(t, newFile(t, "skip: [POST /items/]\n"+oneRule("key: global", "limit: no-access", "match: DELETE /items/")))
	a.admits(20, "POST /items/1")
	a.admits(0, "POST /items/1?_method=DELETE")
}

func TestAnOverrideThatAFunctionMayWriteOtherwiseIsAnError(t *testing.T) {
	path := newFile(t, oneRule("key: client", "limit: 2/hour", `overrides: {"2001:db8::1": no-access}`))
	_, err := rulefile.Watch(t.Context(), path, rulefile.Keys{"client": keyfuncs.Func(keyfuncs.IP().Key)})
	contains(t, fmt.Sprint(err), "2001:db8::/64")
}

func TestProxiesApplyToEveryAddress(t *testing.T) {
	for proxies, header := range map[string]string{
		"[192.0.2.0/24]": "X-Forwarded-For",
		"{hops: 1}":      "X-Forwarded-For",
		"{networks: 192.0.2.1, header: cf-connecting-ip}": "CF-Connecting-IP",
	} {
		for _, key := range []string{"ip", "[ip, route]", "account"} { // a request with no account is counted by address
			a := startApp(t, newFile(t, oneRule("key: "+key, "limit: 2/hour")+"proxies: "+proxies))
			a.admits(2, "GET /", header+": 203.0.113.1")
			a.admits(2, "GET /", header+": 203.0.113.2")
		}
	}
	a := startApp(t, newFile(t, oneRule("key: ip", "limit: 2/hour")))
	a.admits(2, "GET /", "X-Forwarded-For: 203.0.113.1")
	a.admits(0, "GET /", "X-Forwarded-For: 203.0.113.2")
}

func TestOverridesGiveOneClientAnotherLimit(t *testing.T) {
	a := startApp(t, newFile(t, oneRule("key: account", "limit: 2/hour", "overrides: {acme: 5/hour, us: unlimited, bad: no-access}")))
	for account, want := range map[string]int{"acme": 5, "us": 20, "bad": 0, "other": 2} {
		a.admits(want, "GET /", "X-Account: "+account)
	}
	if d, err := a.guard.Quota("a", "acme").Peek(t.Context()); d.Limit != 5 || err != nil {
		t.Errorf("the quota is %+v, %v", d, err)
	}

	a = startApp(t, newFile(t, "proxies: {hops: 1}\n"+oneRule("key: [ip, route]", "limit: 2/hour", "overrides:", "  2001:DB8::1, GET /: 3/hour")))
	a.admits(3, "GET /", "X-Forwarded-For: 2001:db8::2")
	a.admits(2, "PUT /", "X-Forwarded-For: 2001:db8::2")
}

func TestCountsCostDryRunAndHeaderSuffix(t *testing.T) {
	a := startApp(t, newFile(t, `rules:
  - {name: login, match: /login, key: ip, limit: 3/hour, counts: [401]}
  - {name: search, match: /search, key: ip, limit: 20/hour, cost: 5, header-suffix: Tokens}
  - {name: trial, key: ip, limit: 1/hour, dry-run: true}
`))
	a.admits(20, "POST /login")
	a.admits(3, "POST /login?status=401")
	if w := a.send("GET /search"); w.Code != http.StatusOK || w.Header().Get("X-RateLimit-Remaining-Tokens") != "15" {
		t.Errorf("got %d, %v", w.Code, w.Header())
	}
	a.admits(3, "GET /search")
	contains(t, a.takeLog(), "rule=trial")
}
