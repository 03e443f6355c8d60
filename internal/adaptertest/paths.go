package adaptertest

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"path"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/keyfuncs"
	"github.com/ratelimit/ratelimit/nethttp"
)

var (
	// SiteRoutes are the routes of every Site. Each answers with its own text.
	SiteRoutes = []string{"/login", "/login.css", "/health", "/api/{v}/export", "/shop/pay", "/docs/"}
	// SiteFiles are served below /files/.
	SiteFiles = fstest.MapFS{"big.bin": {Data: []byte("big")}, "private/key": {Data: []byte("key")}, "public/logo": {Data: []byte("logo")}}
	// plainPaths has a path for each answer.
	plainPaths = map[string]string{
		"/login": "/login", "/login.css": "/login.css", "/health": "/health", "/api/{v}/export": "/api/v1/export", "/shop/pay": "/shop/pay",
		"/docs/": "/docs/", "big": "/files/big.bin", "key": "/files/private/key", "logo": "/files/public/logo",
	}
)

// A Site builds the routes and the files behind a guard. The function that it returns sends a path exactly as
// it is written, and returns the body of a 200 response, or else "".
type Site func(*nethttp.Guard) (get func(target string) string)

// ask returns the name of the route or file that answers, or "".
func ask(get func(string) string, target string) string {
	if answer := get(target); plainPaths[answer] != "" {
		return answer
	}
	return ""
}

// misspell changes a path in one of the ways that some router ignores.
func misspell(random *rand.Rand, target string) string {
	var slashes []int
	for i := range len(target) {
		if target[i] == '/' {
			slashes = append(slashes, i)
		}
	}
	slash, at := slashes[random.IntN(len(slashes))], 1+random.IntN(len(target)-1)
	pick := func(texts ...string) string { return texts[random.IntN(len(texts))] }
	switch random.IntN(6) {
	case 0:
		return target + pick("/", "//", ".json", "/.json", "/.", "/x/..", "%2F", ".")
	case 1:
		return target[:at] + fmt.Sprintf("%%%02x", target[at]) + target[at+1:]
	case 2:
		return target[:at] + strings.ToUpper(target[at:at+1]) + target[at+1:]
	case 3:
		return strings.Replace(target, "v1", pick("..", "%2e%2e", ".", "..%2f..", "../health"), 1)
	}
	return target[:slash] + pick("/", "/.", "/..", "/%2e%2e", "/x/..", "/x%2Fy/..", "/health/..", "/public/..", "/public/../..", "/files/..") + target[slash:]
}

// spellings returns the plain paths, the faults that were reported, and generated spellings.
func spellings() []string {
	targets := []string{"/files/../big.bin", "/api/../export", "/%61pi/%2e%2e/export", "/login/", "//login", "/login.json", "/shop/pay/"}
	random := rand.New(rand.NewPCG(1, 2))
	for _, route := range append(SiteRoutes, "big", "key") {
		targets = append(targets, plainPaths[route])
		for range 120 {
			target := plainPaths[route]
			for range 1 + random.IntN(3) {
				target = misspell(random, target)
			}
			targets = append(targets, target)
		}
	}
	return targets
}

func denying(t *testing.T, when func(*http.Request) bool, options ...nethttp.Option) *nethttp.Guard {
	guard, err := nethttp.New([]nethttp.Rule{{Name: "r", Policy: core.NoAccess(), Key: keyfuncs.Global(), When: when}}, options...)
	if err != nil {
		t.Fatal(err)
	}
	return guard
}

// CheckSpellings checks that no way to write a path avoids a rule on the site, or gains an exemption.
func CheckSpellings(t *testing.T, site Site) {
	noSpellingOfAPathGetsRoundARule(t, site)
	anExemptionIsOnlyForThePlainSpelling(t, site)
}

func noSpellingOfAPathGetsRoundARule(t *testing.T, build Site) {
	files, public, health := nethttp.Paths("/files/"), nethttp.Paths("/files/public/"), nethttp.Paths("/health")
	targets := spellings()
	for _, c := range []struct {
		guard *nethttp.Guard
		// limited tells which routes and files the rule names.
		limited func(answer string) bool
	}{
		{denying(t, nethttp.Paths("/login", "/api/", "/shop/pay", "/docs/")), func(a string) bool { return a[0] == '/' && a != "/health" && a != "/login.css" }},
		{denying(t, nil, nethttp.Skip(func(r *http.Request) bool { return !files(r) })), func(a string) bool { return a[0] != '/' }},
		{denying(t, files), func(a string) bool { return a[0] != '/' }},
		{denying(t, nethttp.Paths("/files/big.bin", "/files/private/")), func(a string) bool { return a == "big" || a == "key" }},
		{denying(t, func(r *http.Request) bool { return files(r) && !public(r) }), func(a string) bool { return a == "big" || a == "key" }},
		{denying(t, func(r *http.Request) bool { return !health(r) }), func(a string) bool { return a != "/health" }},
		{denying(t, nil, nethttp.Skip(health, public)), func(a string) bool { return a != "/health" && a != "logo" }},
	} {
		app, open := build(c.guard), build(denying(t, func(*http.Request) bool { return false }))
		reached := 0
		for _, target := range targets {
			if answer := ask(app, target); answer != "" && c.limited(answer) {
				t.Errorf("%s reached %s uncounted", target, answer)
			}
		}
		for answer, target := range plainPaths {
			if ask(open, target) != answer {
				continue
			}
			if reached++; !c.limited(answer) && ask(app, target) != answer {
				t.Errorf("%s is limited by a rule that does not name it", target)
			}
		}
		if reached == 0 && !strings.Contains(t.Name(), "AddTrailingSlash") {
			t.Error("the site serves nothing")
		}
	}
}

func anExemptionIsOnlyForThePlainSpelling(t *testing.T, build Site) {
	app := build(denying(t, nil, nethttp.Skip(nethttp.Paths("/login"))))
	for _, target := range spellings() {
		if answer := ask(app, target); answer != "" && target != path.Clean(answer) {
			t.Errorf("%s is exempt", target)
		}
	}
}
