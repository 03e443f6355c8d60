package keyfuncs_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"

	"github.com/ratelimit/ratelimit/keyfuncs"
)

func TestPartsOfTheRequest(t *testing.T) {
	r := httptest.NewRequest("BREW", "http://Example.COM.:8080/?key=a%20b&key=a+b", nil)
	r.Header.Set("X-Api-Key", " secret ")
	r.Header.Set("Cookie", "other=1; session=abc")
	for i, c := range []struct {
		key  keyfuncs.Key
		want string
	}{
		{keyfuncs.Header("x-API-key"), "secret"},
		{keyfuncs.Query("key"), "a b"},
		{keyfuncs.Cookie("session"), "abc"},
		{keyfuncs.Host(), "example.com"},
		{keyfuncs.Method(), "OTHER"},
		{keyfuncs.Header("Missing"), ""},
		{keyfuncs.Cookie("missing"), ""},
		{keyfuncs.Join(keyfuncs.Global(), keyfuncs.Query("missing")), ""},
		{keyfuncs.FirstOf(keyfuncs.Query("missing"), keyfuncs.Header("Missing")), ""},
	} {
		if got := keyOf(t, c.key, r); got != c.want {
			t.Errorf("case %d: got %q, want %q", i, got, c.want)
		}
	}
}

func TestOneCredentialIsOneKey(t *testing.T) {
	for want, values := range map[string][]string{
		"Bearer K":       {"bearer K", "BeArEr  K", " BEARER\tK "},
		"Bearer k":       nil,
		"Basic YTpiYw==": {"basic YTpiYw==", "Basic YTpiYx=="},
		"ApiKey a b":     {"apikey  a b"},
		"My-Scheme K":    {"MY-SCHEME K"},
		"noScheme":       nil,
	} {
		for _, value := range append(values, want) {
			if got := keyOf(t, keyfuncs.Header("authorization"), from("", "Authorization", value, want)); got != want {
				t.Errorf("%q: got %q, want %q", value, got, want)
			}
		}
	}
}

type (
	userKey struct{}
	secret  string
)

func (secret) String() string { return "redacted" }

func TestUser(t *testing.T) {
	name := "ann"
	as := func(user any) *http.Request {
		return httptest.NewRequestWithContext(context.WithValue(t.Context(), userKey{}, user), http.MethodGet, "/", nil)
	}
	for want, users := range map[string][]any{
		"ann":      {name, &name, secret(name)},
		"12345678": {12345678, uint32(12345678), 12345678.0},
		"1.2.3.4":  {netip.MustParseAddr("1.2.3.4")},
		"":         {nil, (*netip.Addr)(nil)},
	} {
		for _, user := range users {
			if got := keyOf(t, keyfuncs.User(userKey{}), as(user)); got != want {
				t.Errorf("%T: got %q, want %q", user, got, want)
			}
		}
	}
	if _, err := keyfuncs.User(userKey{}).Key(as(struct{ ID int }{7})); err == nil || !strings.Contains(err.Error(), "keyfuncs.Func") {
		t.Errorf("a struct gave %v", err)
	}
}

func TestWrongArgumentsPanicWithTheFix(t *testing.T) {
	for want, construct := range map[string]func(){
		`"10.0.0.0/33"`:     func() { keyfuncs.IP(keyfuncs.TrustProxies("10.0.0.0/33")) },
		`"proxy.internal"`:  func() { keyfuncs.IP(keyfuncs.TrustProxies("proxy.internal")) },
		"add keyfuncs.Trus": func() { keyfuncs.IP(keyfuncs.ProxyHeader("X-Real-IP")) },
		"TrustHops(0)":      func() { keyfuncs.TrustHops(0) },
		"1 to 128":          func() { keyfuncs.IPv6Prefix(129) },
		`"API key"`:         func() { keyfuncs.Header("API key") },
		"keyfuncs.Host()":   func() { keyfuncs.Header("host") },
		`Cookie("")`:        func() { keyfuncs.Cookie("") },
		"Query needs":       func() { keyfuncs.Query("") },
		"User needs":        func() { keyfuncs.User("") },
		"Join has no keys":  func() { keyfuncs.Join() },
		"key 2 of":          func() { keyfuncs.FirstOf(keyfuncs.IP(), keyfuncs.Func(nil)) },
	} {
		func() {
			defer func() {
				if got := fmt.Sprint(recover()); !strings.Contains(got, want) {
					t.Errorf("got %q, which lacks %q", got, want)
				}
			}()
			construct()
		}()
	}
}

func FuzzCombinedKeysNeverCollide(f *testing.F) {
	f.Add("a", "bc", "ab", "c")
	f.Add("1:a", "b", "1", "a1:b")
	f.Add("a", "", "", "a")
	f.Add("1=a", "", "", "a")
	f.Add("a", "b", "a", "b")
	fixed := func(text string) keyfuncs.Key {
		return keyfuncs.Func(func(*http.Request) (string, error) { return text, nil })
	}
	r := httptest.NewRequest(http.MethodGet, "/", nil)
	f.Fuzz(func(t *testing.T, a, b, c, d string) {
		one, other := keyOf(t, keyfuncs.Join(fixed(a), fixed(b)), r), keyOf(t, keyfuncs.Join(fixed(c), fixed(d)), r)
		if (one == "") != (a == "" || b == "") || (one != "" && (one == other) != (a == c && b == d)) {
			t.Errorf("Join gave %q and %q", one, other)
		}
		if three := keyOf(t, keyfuncs.Join(fixed(b), fixed(c), fixed(d)), r); one != "" && one == three {
			t.Errorf("two parts and three both gave %q", one)
		}
		first, second := keyOf(t, keyfuncs.FirstOf(fixed(a), fixed(b)), r), keyOf(t, keyfuncs.FirstOf(fixed(""), fixed(d)), r)
		if a != "" && first == second {
			t.Errorf("FirstOf gave %q for both sources", first)
		}
	})
}
