package adaptertest

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/keyfuncs"
	"github.com/ratelimit/ratelimit/nethttp"
)

func TestARepeatedCredentialIsNoNewKey(t *testing.T) {
	everywhere(t, func(r *rig) {
		r.limit(once, keyfuncs.Header("X-Api-Key"))
		r.has(r.expect("GET /do X-Api-Key:junk X-Api-Key:valid", 400), "Cache-Control", "no-store")
		r.expect("GET /do X-Api-Key: X-Api-Key:valid", 400)
		r.expect("GET /do X-Api-Key:valid X-Api-Key:valid", 200)
		r.expect("GET /do X-Api-Key:valid", 429)

		r.limit(once, keyfuncs.Func(keyfuncs.Join(ip, keyfuncs.Query("key")).Key))
		r.expect("GET /do?key=junk&k%65y=valid", 400)

		r.limit(once, keyfuncs.Cookie("id"))
		r.expect("GET /do Cookie:id=junk;id=valid", 200)
		r.expect("GET /do Cookie:id=other Cookie:id=valid", 429)
		r.is("the log is quiet", r.log.String() == "")
	})
}

func TestDoubtAboutTheClientRemovesAnExemptionAndNoRule(t *testing.T) {
	direct, other := keyfuncs.IP(), keyfuncs.IP(keyfuncs.TrustProxies("127.0.0.0/8"), keyfuncs.ProxyHeader("Fly-Client-IP"))
	everywhere(t, func(r *rig) {
		for _, c := range []struct {
			ip              keyfuncs.Key
			headers         string
			exempt, limited bool
		}{
			{direct, "", true, true},
			{direct, "X-Forwarded-For:1.1.1.1", false, true},
			{direct, "Forwarded:for=1.1.1.1", false, true},
			{ip, "", true, true},
			{ip, "X-Real-IP:1.1.1.1", false, true},
			{ip, "X-Forwarded-For:unknown", false, true},
			{ip, "X-Forwarded-For:127.0.0.1 X-Real-IP:1.1.1.1", false, true},
			{ip, "X-Forwarded-For:127.0.0.9 X-Real-IP:127.0.0.9", true, true},
			{ip, "X-Forwarded-For:1.1.1.1", false, false},
			{other, "X-Forwarded-For:1.1.1.1", false, true},
			{other, "Fly-Client-IP:", false, true},
		} {
			local, statusIf := nethttp.Clients(c.ip, "127.0.0.0/8"), map[bool]int{true: 403, false: 200}
			deny := func(when func(*http.Request) bool) {
				r.serve(r.guard([]nethttp.Rule{{Name: "r", Policy: core.NoAccess(), Key: c.ip, When: when}}))
			}
			r.limit(core.NoAccess(), c.ip, nethttp.Skip(local))
			r.expect("GET /do "+c.headers, statusIf[!c.exempt])
			deny(func(req *http.Request) bool { return !local(req) })
			r.expect("GET /do "+c.headers, statusIf[!c.exempt])
			deny(local)
			r.expect("GET /do "+c.headers, statusIf[c.limited])
		}
	})
}

func TestPooledClientsAreLoggedWithTheFix(t *testing.T) {
	direct, trusting := keyfuncs.IP(), keyfuncs.IP(keyfuncs.TrustProxies("10.0.0.0/8"))
	for _, c := range []struct {
		key                      keyfuncs.Key
		peer, header, value, fix string
	}{
		{direct, "100.64.0.2", "X-Forwarded-For", "1.1.1.%d", "TrustProxies"},
		{direct, "127.0.0.6", "Forwarded", "for=1.1.1.%d", "TrustProxies"},
		{direct, "203.0.113.9", "X-Real-IP", "1.1.1.%d", "TrustProxies"},
		{trusting, "172.17.0.1", "X-Forwarded-For", "1.1.1.%d", "TrustProxies"},
		{trusting, "10.0.0.1", "X-Real-IP", "1.1.1.%d", "ProxyHeader"},
		{trusting, "10.0.0.1", "X-Forwarded-For", "1.1.1.%d, 203.0.113.9", "TrustHops"},
		{trusting, "10.0.0.1", "X-Forwarded-For", "1.1.1.%d, unknown", "not an address"},
		{keyfuncs.Header("Missing"), "172.17.0.1", "X-Forwarded-For", "1.1.1.%d", "TrustProxies"},
		{keyfuncs.Func(direct.Key), "172.17.0.1", "X-Forwarded-For", "1.1.1.%d", "TrustProxies"},
		{trusting, "10.0.0.1", "X-Forwarded-For", "1.1.1.1:%d", ""},
		{keyfuncs.Global(), "172.17.0.1", "X-Forwarded-For", "1.1.1.%d", ""},
		{direct, "203.0.113.9", "Accept", "%d", ""},
	} {
		var log strings.Builder
		app := nethttp.Limit(once, c.key, nethttp.WithLogger(slog.New(slog.NewTextHandler(&log, nil))))(http.NotFoundHandler())
		for i := range 5 {
			r := httptest.NewRequest(http.MethodGet, "/", nil)
			r.RemoteAddr = c.peer + ":1"
			r.Header.Set(c.header, fmt.Sprintf(c.value, i))
			app.ServeHTTP(httptest.NewRecorder(), r)
		}
		got := log.String()
		if strings.Count(got, "\n") != min(len(c.fix), 1) || !strings.Contains(got, c.fix) || strings.Contains(got, c.peer) {
			t.Errorf("%+v: the log is %q", c, got)
		}
	}
}
