package adaptertest

import (
	"net/http"
	"strings"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/keyfuncs"
	"github.com/ratelimit/ratelimit/nethttp"
)

func aRepeatedHeaderIsNoNewKey(r *rig) {
	r.limit(once, keyfuncs.Header("X-Api-Key"))
	r.expect("GET /do X-Api-Key:junk X-Api-Key:valid", 400)
	r.expect("GET /do X-Api-Key: X-Api-Key:valid", 400)
	r.expect("GET /do X-Api-Key:valid X-Api-Key:valid", 200)
	r.expect("GET /do X-Api-Key:valid", 429)
	r.is("the log is quiet", r.log.String() == "")
}

func aRepeatedParameterOrCookieIsNoNewKey(r *rig) {
	r.limit(once, keyfuncs.Func(keyfuncs.Join(ip, keyfuncs.Query("key")).Key))
	r.has(r.expect("GET /do?key=junk&k%65y=valid", 400), "Cache-Control", "no-store")

	r.limit(once, keyfuncs.Cookie("id"))
	r.expect("GET /do Cookie:id=junk;id=valid", 200)
	r.expect("GET /do Cookie:id=other Cookie:id=valid", 429)
	r.is("the log is quiet", r.log.String() == "")
}

func doubtAboutTheClientRemovesAnExemptionAndNoRule(r *rig) {
	direct, other := keyfuncs.IP(), keyfuncs.IP(keyfuncs.TrustProxies("127.0.0.0/8"), keyfuncs.ProxyHeader("Fly-Client-IP"))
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
		{ip, "X-Forwarded-For:127.0.0.1 Forwarded:for=1.1.1.1", false, true},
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
}

func aProxyThatIsNotTrustedIsLogged(r *rig) {
	r.limit(once, keyfuncs.IP())
	r.expect("GET /do X-Real-IP:1.1.1.1", 200, 429)
	r.is("the log names the fix", strings.Contains(r.log.String(), "TrustProxies"))
}
