package adaptertest

import (
	"net/http"
	"strings"
	"time"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/keyfuncs"
	"github.com/ratelimit/ratelimit/nethttp"
)

var once = core.FixedWindow(1, time.Hour)

func forgedHeadersGainNothing(r *rig) {
	r.limit(once, keyfuncs.IP(keyfuncs.TrustProxies("10.0.0.0/8")))
	r.expect("GET /do X-Forwarded-For:1.1.1.1", 200)
	r.expect("GET /do X-Forwarded-For:2.2.2.2 X-Real-IP:2.2.2.2", 429)
}

func routeIsThePattern(r *rig) {
	r.limit(once, keyfuncs.Func(keyfuncs.Route().Key))
	r.expect("GET /users/1", 200)
	r.expect("GET /users/2", 429)
	r.expect("GET /do", 200)

	r.limit(once, keyfuncs.Route())
	r.expect("GET /users/1", 200)
	r.expect("GET /users/2", 429)
	r.expect("GET /do", 200)
	r.expect("POST /do", 200, 429)
	r.expect("GET /nowhere", 404)
	for _, unmatched := range []string{"GET /elsewhere", "DELETE /do", "BREW /do", "BREW /nowhere", "POST /users/1/x"} {
		r.expect(unmatched, 429)
	}
}

func userIsTheFrameworksValue(r *rig) {
	fromContext := keyfuncs.Func(func(req *http.Request) (string, error) { return req.Context().Value(UserKey).(string), nil })
	for _, key := range []keyfuncs.Key{keyfuncs.User(UserKey), fromContext, keyfuncs.Join(keyfuncs.Route(), keyfuncs.User(UserKey))} {
		r.limit(once, key)
		r.expect("GET /do X-User:ann", 200, 429)
		r.expect("GET /do X-User:bob", 200, 429)
	}
}

func anEmptyKeyIsCountedByAddress(r *rig) {
	for _, guard := range []*nethttp.Guard{
		r.guard(one(once, keyfuncs.Query("key")), nethttp.WithAddress(ip)),
		r.guard(one(once, keyfuncs.Join(keyfuncs.Query("key"), ip))),
	} {
		r.serve(guard)
		for _, posing := range []string{"1.1.1.1", "@1.1.1.1", "%00@1.1.1.1", "%00%00@1.1.1.1", strings.Repeat("k", 1<<20)} {
			r.expect("GET /do?key="+posing+" X-Forwarded-For:1.1.1.1", 200, 429)
		}
		r.expect("GET /do X-Forwarded-For:1.1.1.1", 200, 429)
		r.expect("GET /do X-Forwarded-For:2.2.2.2", 200, 429)
	}
}

func aKeyMayReadTheForm(r *rig) {
	r.handle(func(_ http.ResponseWriter, req *http.Request) {
		r.is("the handler still has the form", req.PostFormValue("name") == "ann")
	})
	r.limit(once, keyfuncs.Func(func(req *http.Request) (string, error) { return req.PostFormValue("name"), nil }), nethttp.WithDecision())
	response, err := r.client.PostForm(r.url+"/do", map[string][]string{"name": {"ann"}})
	if err != nil {
		r.Fatal(err)
	}
	r.is("it was handled", response.Body.Close() == nil && r.handled.Load() == 1)
}

func exemptions(r *rig) {
	r.limit(once, keyfuncs.Global(), nethttp.Skip(nethttp.Paths("/users/"), nethttp.Clients(ip, "192.0.2.0/24", "127.0.0.1"), nethttp.Preflight))
	const stranger = " X-Forwarded-For:1.1.1.1"
	r.expect("GET /do"+stranger, 200, 429)
	r.has(r.expect("GET /users/1"+stranger, 200, 200), limit, "")
	r.expect("GET /do X-Forwarded-For:192.0.2.9", 200, 200)
	r.is("a preflight is exempt", r.send("OPTIONS /do Origin:x Access-Control-Request-Method:GET"+stranger).status != 429)
	for _, notExempt := range []string{
		"GET /users/../do" + stranger, "GET /users/%2e%2e/do" + stranger, "GET /usersx" + stranger, "GET /users%2F1" + stranger, "GET /%75sers/1" + stranger,
		"OPTIONS /do" + stranger,
		"GET /do X-Forwarded-For:192.0.2.9,1.1.1.1", "GET /do X-Forwarded-For:unknown", "GET /do X-Forwarded-For:2002:c000:209::1",
	} {
		r.expect(notExempt, 429)
	}
}

func encodingAPathEscapesNoRule(r *rig) {
	r.serve(r.guard([]nethttp.Rule{{Name: "do", Policy: once, Key: ip, When: nethttp.Paths("/do")}}))
	r.expect("GET /do", 200)
	r.expect("GET /%64o", 429)
}

func aMissingHeaderIsCountedByAddress(r *rig) {
	guard := r.guard(one(once, keyfuncs.Header("X-Api-Key")), nethttp.WithAddress(ip))
	r.serve(guard)
	r.expect("GET /do X-Api-Key:a", 200, 429)
	r.expect("GET /do X-Forwarded-For:1.1.1.1", 200, 429)
	r.expect("GET /do X-Forwarded-For:2.2.2.2", 200, 429)
	r.expect("GET /do", 200, 429)
}
