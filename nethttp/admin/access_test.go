package admin

import (
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/internal/harness"
	"github.com/ratelimit/ratelimit/keyfuncs"
	"github.com/ratelimit/ratelimit/nethttp"
)

var oneAnHour = core.FixedWindow(1, time.Hour)

func TestWrongArgumentsPanic(t *testing.T) {
	guard := nethttp.Single(oneAnHour, user)
	for name, build := range map[string]func(){
		"no function": func() { Handler(nil, guard) },
		"no guard":    func() { Handler(anyone) },
		"a nil guard": func() { Handler(anyone, guard, nil) },
	} {
		t.Run(name, func(t *testing.T) {
			defer func() {
				if message, _ := recover().(string); !strings.Contains(message, "admin.Handler needs") {
					t.Errorf("got the panic %q", message)
				}
			}()
			build()
		})
	}
}

func TestOnlyAnOperatorsOwnPostChangesAnything(t *testing.T) {
	r := newRig(t, one(oneAnHour, user))
	r.page = Handler(func(req *http.Request) bool { return req.Header.Get("X-Role") == "operator" }, r.guard)
	const form = "action=block&rule=only&value=acme&for=1h"
	r.call(403, "GET", "/", "")
	r.call(403, "GET", "/?format=json", "")
	r.call(403, "POST", "/", form)
	equal(t, "a rule is shown to others", strings.Contains(r.seen.String(), "only"), false)

	r.call(405, "GET", "/?"+form, "", "X-Role", "operator")
	r.call(405, "PUT", "/", form, "X-Role", "operator")
	r.call(400, "POST", "/?"+form, "", "X-Role", "operator")
	r.call(403, "POST", "/", form, "X-Role", "operator", "Sec-Fetch-Site", "cross-site")
	r.call(403, "POST", "/", form, "X-Role", "operator", "Origin", "https://other.example")
	r.expect("acme", 200)
	r.call(303, "POST", "/", form, "X-Role", "operator", "Sec-Fetch-Site", "same-origin")
	r.expect("acme", 403)
}

func TestSecretsAreNeverShownOrLogged(t *testing.T) {
	const secret = "sk-live-51Hq8xT2mVbN7cWe"
	byHeader := keyfuncs.Header("X-Key")
	for name, c := range map[string]struct {
		key           keyfuncs.Key
		values, label string
	}{
		"header":   {byHeader, "", "…7cWe"},
		"query":    {keyfuncs.Query("key"), "", "…7cWe"},
		"cookie":   {keyfuncs.Cookie("key"), "", "…7cWe"},
		"func":     {keyfuncs.Func(byHeader.Key), "", "…7cWe"},
		"join":     {keyfuncs.Join(keyfuncs.IP(), keyfuncs.Global(), keyfuncs.Join(keyfuncs.Method(), byHeader)), "&value=192.0.2.1&value=GET", "192.0.2.1, GET, …7cWe"},
		"first of": {keyfuncs.FirstOf(keyfuncs.User("absent"), byHeader), "&value=", "…7cWe"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, one(oneAnHour, c.key))
			r.expect(secret, 200, 429)
			listed, typed := r.rule().MostRefused[0], c.values+"&value="+secret
			equal(t, "the label", listed.Label, c.label)
			equal(t, "the ID of the client when typed in", r.act("action=lookup"+typed).Client, listed.Client)
			r.html("/" + r.call(303, "POST", "/", "rule=only&action=block&for=1h"+typed).Header().Get("Location"))
			r.call(400, "POST", "/", "rule=only&action=block&for=long"+typed)
			r.expect(secret, 403)
			r.act("action=clear&client=" + listed.Client)
			r.act("action=reset&client=" + listed.Client)
			r.expect(secret, 200, 429)

			// A rule that keeps its name and gets a key that is no secret must not show its old clients.
			harness.Must(t, r.guard.SetRules(one(oneAnHour, user)))
			r.html("/")
			r.call(404, "GET", "/?rule=only&client="+listed.Client, "")

			all := r.seen.String() + r.log.String()
			equal(t, "the secret is shown or logged", strings.Contains(all, secret[8:19]) || strings.Contains(all, `"`+publicID), false)
		})
	}
}

func TestLabels(t *testing.T) {
	for _, c := range []struct {
		key                 keyfuncs.Key
		name, shown, stored string
	}{
		{user, "ada@example.com", "ada@example.com", "ada@example…"},
		{user, "a\u202eb\x00cdefg", "a\ufffdb\ufffdcdefg", "a\ufffdb\ufffdcd…"},
		{user, strings.Repeat("é", 100), strings.Repeat("é", 80) + "…", strings.Repeat("é", 60) + "…"},
		{user, "", "192.0.2.1 (no key)", "192.0.… (no key)"},
		{keyfuncs.Global(), "", "everyone", "everyone"},
		{keyfuncs.Header("X-Key"), "1234", "…", "…"},
		{keyfuncs.Header("X-Key"), "Basic YWRhOmEgbG9uZyBwYXNzd29yZA==", "Basic …", "Basic …"},
	} {
		store := nethttp.WithStore(core.NewMemory(), "api")
		r := newRig(t, one(oneAnHour, c.key), store)
		r.expect(c.name, 200, 429)
		r.act("action=block&for=1h&client=" + r.rule().MostRefused[0].Client)
		r.expect(c.name, 403)
		equal(t, "on the page that has seen the client", r.status().Overrides[0].Label, c.shown)
		equal(t, "on another", newRig(t, one(oneAnHour, c.key), store).status().Overrides[0].Label, c.stored)
	}
}

func TestTextStaysText(t *testing.T) {
	const markup = `"><script>alert(1)</script>`
	r := newRig(t, []nethttp.Rule{{Name: markup, Policy: oneAnHour, Key: user}})
	r.expect(markup, 200, 429)
	form := url.Values{"action": {"block"}, "rule": {markup}, "value": {markup}, "for": {"1h"}, "reason": {markup}}
	r.contains(r.html("/"+r.call(303, "POST", "/", form.Encode()).Header().Get("Location")), "because: &#34;&gt;&lt;script&gt;")
	form.Set("for", markup)
	r.call(400, "POST", "/", form.Encode())
	r.status()
	equal(t, "markup is in an answer", strings.Contains(r.seen.String(), "<script"), false)
}

func TestAnOldLinkShowsNoSecretAfterTheKeyHasChanged(t *testing.T) {
	const secret = "sk-live-51Hq8xT2mVbN7cWe"
	r := newRig(t, one(oneAnHour, keyfuncs.Join(keyfuncs.Header("X-Key"), keyfuncs.IP())))
	r.expect(secret, 200, 429)
	link := "/?rule=only&client=" + r.rule().MostRefused[0].Client
	r.html(link)
	harness.Must(t, r.guard.SetRules(one(oneAnHour, keyfuncs.Join(keyfuncs.IP(), keyfuncs.Header("X-Key")))))
	r.call(404, "GET", link, "")
	equal(t, "the secret is shown", strings.Contains(r.seen.String(), secret[8:19]), false)
}
