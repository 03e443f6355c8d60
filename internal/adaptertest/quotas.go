package adaptertest

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/keyfuncs"
	"github.com/ratelimit/ratelimit/nethttp"
)

// wholeBody is a key that reads the body, and puts it back for the handler.
var wholeBody = keyfuncs.Func(func(r *http.Request) (string, error) {
	body, err := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(body))
	return string(body), err
})

func (r *rig) post(body string) string {
	response, err := r.client.Post(r.url+"/do", "text/plain", strings.NewReader(body))
	if err != nil {
		r.Fatal(err)
	}
	defer response.Body.Close()
	answer, _ := io.ReadAll(response.Body)
	return string(answer)
}

func quotaOfIsTheClientThatWasAdmitted(r *rig) {
	guard := r.guard(one(core.FixedWindow(5, time.Hour), wholeBody))
	r.serve(guard, r.guard(one(core.FixedWindow(9, time.Hour), keyfuncs.Func(ip.Key))))
	r.handle(func(w http.ResponseWriter, req *http.Request) {
		left := r.left(guard.QuotaOf(req, "only"))
		body, _ := io.ReadAll(req.Body)
		if left == 3 {
			r.is("the reset works", guard.QuotaOf(req, "only").Reset(req.Context()) == nil)
		}
		_, _ = fmt.Fprint(w, string(body), " ", left)
	})
	for _, want := range []string{"ann 4", "ann 3", "ann 4"} {
		r.is("the handler sees "+want, r.post("ann") == want)
	}
}

func aNormalFormSurvivesWrappingOrTheCallFails(r *rig) {
	const request = "GET /do X-Forwarded-For:2001:db8::1"
	wrapped := r.guard(one(once, keyfuncs.Func(ip.Key)))
	r.is("before any request it fails", wrapped.Quota("only", "2001:db8::1").Reset(r.Context()) != nil)
	r.serve(wrapped)
	r.expect(request, 200, 429)
	r.is("then it is reset", wrapped.Quota("only", "2001:db8::1").Reset(r.Context()) == nil)
	r.expect(request, 200)

	prefixed := r.guard(one(once, keyfuncs.Func(func(req *http.Request) (string, error) {
		text, err := ip.Key(req)
		return "ip " + text, err
	})))
	r.serve(prefixed)
	r.expect(request, 200, 429)
	r.is("an address without the prefix fails", prefixed.Quota("only", "2001:db8::1").Reset(r.Context()) != nil)
	r.is("other text is taken as it is", prefixed.Quota("only", "user ann").Reset(r.Context()) == nil)
	r.is("with the prefix it is reset", prefixed.Quota("only", "ip 2001:db8::1").Reset(r.Context()) == nil)
	r.expect(request, 200)

	tenantOrHost := r.guard(one(once, keyfuncs.Func(func(req *http.Request) (string, error) {
		if tenant := req.Header.Get("X-Tenant"); tenant != "" {
			return tenant, nil
		}
		return keyfuncs.Host().Key(req)
	})))
	r.is("a host in another form fails", tenantOrHost.Quota("only", "Example.com").Reset(r.Context()) != nil)
	r.serve(tenantOrHost)
	r.expect("GET /do", 200)
	r.expect("GET /do X-Tenant:Acme", 200, 429)
	r.is("the exact text is reset", tenantOrHost.Quota("only", "Acme").Reset(r.Context()) == nil)
	r.expect("GET /do X-Tenant:Acme", 200)

	r.is("a plain function takes any text", r.guard(one(once, wholeBody)).Quota("only", "nobody").Reset(r.Context()) == nil)
}

func aFailureBesideSuccessesInFlightStartsNoBan(r *rig) {
	guard := r.guard(failures(core.SlidingLog(5, 15*time.Minute).Ban(time.Hour)))
	r.serve(guard)
	entered, release := make(chan struct{}), make(chan struct{})
	r.handle(func(w http.ResponseWriter, req *http.Request) {
		if answerAsAsked(w, req); !req.URL.Query().Has("status") {
			entered <- struct{}{}
			<-release
		}
	})
	var successes sync.WaitGroup
	for range 4 {
		successes.Go(func() { r.send("POST /do X-User:ann") })
		<-entered
	}
	r.expect("POST /do?status=401 X-User:ann", 401)
	close(release)
	successes.Wait()
	r.is("one failure is counted", r.left(guard.Quota("login", "ann", "127.0.0.1")) == 4)
}

func rulesCanBeReplacedWhileRequestsRun(r *rig) {
	permits := nethttp.Rule{Name: "permits", Policy: core.Concurrency(1), Key: ip}
	hourly := func(n int) nethttp.Rule {
		return nethttp.Rule{Name: "hourly", Policy: core.FixedWindow(n, time.Hour), Key: keyfuncs.User(UserKey)}
	}
	guard := r.guard([]nethttp.Rule{permits, hourly(1)})
	r.serve(guard)
	r.handle(func(http.ResponseWriter, *http.Request) {
		r.is("good rules are taken", guard.SetRules([]nethttp.Rule{hourly(3), permits}) == nil)
		r.is("bad rules are not", guard.SetRules([]nethttp.Rule{hourly(9), hourly(0)}) != nil)
	})
	r.expect("GET /do X-User:ann", 200, 200, 200, 429)
}
