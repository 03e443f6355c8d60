package keyfuncs_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/ratelimit/ratelimit/keyfuncs"
)

func keyOf(t *testing.T, key keyfuncs.Key, r *http.Request) string {
	t.Helper()
	text, err := key.Key(r)
	if err != nil {
		t.Fatal(err)
	}
	return text
}

func from(peer, header string, lines ...string) *http.Request {
	r := httptest.NewRequest(http.MethodGet, "/", nil)
	r.RemoteAddr = peer
	for _, line := range lines {
		r.Header.Add(header, line)
	}
	return r
}

const xff = "X-Forwarded-For"

func TestOneClientIsOneKey(t *testing.T) {
	for want, peers := range map[string][]string{
		"203.0.113.9": {
			"203.0.113.9:1", "203.0.113.9", "[::ffff:203.0.113.9]:2", "::FFFF:cb00:7109",
			"[64:ff9b::cb00:7109]:3", "[2002:cb00:7109:77::1]:4", "[2001:0:4136:e378:8000:63bf:34ff:8ef6]:5",
		},
		"2001:db8:1:2::/64": {"[2001:db8:1:2::1]:1", "[2001:db8:1:2::ffff]:2", "2001:0DB8:0001:0002:0:0:0:7", "[2001:db8:1:2::1%eth0]:3", "[2001:db8:1:2::1]"},
		"local":             {"@", "", "pipe", "[::1"},
	} {
		for _, peer := range peers {
			if got := keyOf(t, keyfuncs.IP(), from(peer, xff)); got != want {
				t.Errorf("%q: got %q, want %q", peer, got, want)
			}
		}
	}
	if got := keyOf(t, keyfuncs.IP(keyfuncs.IPv6Prefix(56)), from("[2001:db8:1:2ff::1]:1", xff)); got != "2001:db8:1:200::/56" {
		t.Errorf("a /56: got %q", got)
	}
}

func TestProxies(t *testing.T) {
	const proxy, client = "10.0.0.1:9", "198.51.100.7"
	trust := keyfuncs.TrustProxies(" 10.1.2.3/8, ::ffff:192.168.0.0/112", "fd00::1", "")
	ip, hops := keyfuncs.IP(trust), keyfuncs.IP(keyfuncs.TrustHops(2))
	reading := func(header string) keyfuncs.Key { return keyfuncs.IP(trust, keyfuncs.ProxyHeader(header)) }
	for name, c := range map[string]struct {
		key     keyfuncs.Key
		request *http.Request
		want    string
	}{
		"nobody trusted":         {keyfuncs.IP(), from("203.0.113.9:1", xff, client), "203.0.113.9"},
		"an untrusted peer":      {ip, from("203.0.113.9:1", xff, client), "203.0.113.9"},
		"a chain":                {ip, from(proxy, xff, "1.2.3.4, 198.51.100.7, 10.0.0.2"), client},
		"ports and spacing":      {ip, from(proxy, xff, "x,\t198.51.100.7:50001 ,[fd00::1]:2,192.168.1.1"), client},
		"the last line decides":  {ip, from(proxy, xff, "1.2.3.4", client), client},
		"across lines":           {ip, from(proxy, xff, "1.2.3.4, "+client, "10.0.0.2"), client},
		"no header":              {ip, from(proxy, xff), "10.0.0.1"},
		"an unreadable entry":    {ip, from(proxy, xff, "1.2.3.4, unknown, 10.0.0.2"), "10.0.0.1"},
		"an empty entry":         {ip, from(proxy, xff, "1.2.3.4,"), "10.0.0.1"},
		"all trusted":            {ip, from(proxy, xff, "10.0.0.3, 10.0.0.2"), "10.0.0.3"},
		"a mapped peer":          {ip, from("[::ffff:10.0.0.1]:9", xff, client), client},
		"a zoned peer":           {ip, from("[fd00::1%eth0]:9", xff, client), client},
		"6to4 earns no trust":    {ip, from("[2002:a00:1::1]:9", xff, client), "10.0.0.1"},
		"a megabyte of forgery":  {ip, from(proxy, xff, strings.Repeat("1.2.3.4,", 1<<17)+client), client},
		"a megabyte of junk":     {ip, from(proxy, xff, strings.Repeat(":", 1<<20)), "10.0.0.1"},
		"another header":         {ip, from(proxy, "X-Real-IP", client), "10.0.0.1"},
		"a unix socket":          {keyfuncs.IP(keyfuncs.TrustProxies("unix")), from("@", xff, client), client},
		"an untrusted socket":    {ip, from("@", xff, client), "local"},
		"hops":                   {hops, from("203.0.113.9:1", xff, "1.2.3.4, 198.51.100.7, 34.1.1.1"), client},
		"too few hops":           {hops, from("203.0.113.9:1", xff, "1.2.3.4"), "203.0.113.9"},
		"hops from a stranger":   {keyfuncs.IP(trust, keyfuncs.TrustHops(1)), from("203.0.113.9:1", xff, client), "203.0.113.9"},
		"hops and an empty list": {keyfuncs.IP(keyfuncs.TrustProxies(""), keyfuncs.TrustHops(1)), from(proxy, xff, client), "10.0.0.1"},
		"Cloudflare":             {reading(" cf-connecting-ip:"), from(proxy, "CF-Connecting-IP", client), client},
		"CloudFront":             {reading("CloudFront-Viewer-Address"), from(proxy, "CloudFront-Viewer-Address", "2001:db8::1:2:3:4:443"), "2001:db8::/64"},
		"Forwarded":              {reading("Forwarded"), from(proxy, "Forwarded", `for=1.2.3.4, proto=https;FOR="198.51.100.7:_p";by=x, for=10.0.0.2`), client},
		"Forwarded IPv6":         {reading("Forwarded"), from(proxy, "Forwarded", `for="[2001:db8::1]:4711"`), "2001:db8::/64"},
		"an unclosed quote":      {reading("Forwarded"), from(proxy, "Forwarded", `for="1.2.3.4, for=198.51.100.7`), client},
		"forgery in a host":      {reading("Forwarded"), from(proxy, "Forwarded", `for=198.51.100.7;host="x\",for=1.2.3.4;for=1.2.3.5"`), client},
		"an obfuscated node":     {reading("Forwarded"), from(proxy, "Forwarded", `for=1.2.3.4, for=_hidden`), "10.0.0.1"},
	} {
		if got := keyOf(t, c.key, c.request); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

// Whatever a client writes before the proxy's entry, on its line or an earlier one, changes nothing.
func FuzzForwarding(f *testing.F) {
	for _, seed := range []string{"", "1.2.3.4", "10.0.0.9", `for="`, `for=1.2.3.4;host="\`, "[::1", ",,", "\x00", "::ffff:1.2.3.4%x"} {
		f.Add(seed)
	}
	entries := map[string]string{xff: "198.51.100.7", "Forwarded": `for="198.51.100.7:80";host="a,b"`, "CloudFront-Viewer-Address": "198.51.100.7:80"}
	f.Fuzz(func(t *testing.T, forged string) {
		for header, entry := range entries {
			ip := keyfuncs.IP(keyfuncs.TrustProxies("10.0.0.0/8"), keyfuncs.ProxyHeader(header))
			requests := []*http.Request{from("10.0.0.1:9", header, forged, entry)}
			if header != "CloudFront-Viewer-Address" {
				requests = append(requests, from("10.0.0.1:9", header, forged+", "+entry))
			}
			for _, r := range requests {
				if got := keyOf(t, ip, r); got != "198.51.100.7" {
					t.Errorf("%s: %q gave %q", header, r.Header.Values(header), got)
				}
			}
			if got := keyOf(t, ip, from("10.0.0.1:9", header, forged)); got == "" || len(got) > 43 {
				t.Errorf("%s: %q alone gave %q", header, forged, got)
			}
		}
	})
}
