package keyfuncs

import (
	"cmp"
	"fmt"
	"log/slog"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/ratelimit/ratelimit/internal/network"
	"github.com/ratelimit/ratelimit/internal/request"
)

// IP counts by client address. By default that is the socket's peer, and no header is believed; behind
// a proxy, add [TrustProxies].
//
// One client is one key however its address is spelt. IPv6 addresses are grouped by /64, and one that
// only wraps an IPv4 address counts as that address.
func IP(options ...IPOption) Key {
	k := &ipKey{ipv6Bits: 64}
	for _, option := range options {
		option(k)
	}
	var err error
	if k.trusted, err = network.Parse(k.proxies); err != nil {
		panic(fmt.Sprintf("ratelimit: keyfuncs.TrustProxies: %v", err))
	}
	k.proxied = k.hops > 0 || !k.trusted.IsEmpty()
	if k.header != "" && !k.proxied {
		panic(fmt.Sprintf("ratelimit: anyone could forge %s; add keyfuncs.TrustProxies with your proxies' addresses", k.header))
	}
	k.header = cmp.Or(k.header, "X-Forwarded-For")
	k.lastHop = hopReaderFor(k.header)

	s := &request.Source{Read: k.read, Spell: k.spell, Parts: 1, Client: k.certainClient}
	s.IP = s
	return s
}

// An IPOption configures [IP].
type IPOption func(*ipKey)

// TrustProxies names the proxies whose forwarding header is believed: CIDRs, single addresses, or "unix"
// for peers on a unix socket.
//
// The header is read from the right, across all its lines, and the first address that is not a proxy's
// is the client. If all are, the leftmost is. If an entry on the way does not parse, the peer is.
func TrustProxies(networks ...string) IPOption {
	return func(k *ipKey) { k.proxies, k.vetsPeer = append(k.proxies, networks...), true }
}

// TrustHops takes the n-th address from the right of the forwarding header as the client, for proxies
// whose number is fixed but whose addresses are not. If there are fewer, the peer is the client.
//
// Any peer is believed unless TrustProxies is also given, so nothing but the proxies must reach the app.
func TrustHops(n int) IPOption {
	if n < 1 {
		panic(fmt.Sprintf("ratelimit: keyfuncs.TrustHops(%d): give the number of addresses that your proxies add, 1 or more", n))
	}
	return func(k *ipKey) { k.hops = n }
}

// ProxyHeader names the header to read in place of X-Forwarded-For: "Forwarded", a single-value one such
// as "CF-Connecting-IP" or "CloudFront-Viewer-Address", or another list. It needs TrustProxies or TrustHops.
func ProxyHeader(name string) IPOption {
	name = headerName("ProxyHeader", name)
	return func(k *ipKey) { k.header = name }
}

// IPv6Prefix sets how many leading bits of an IPv6 address make a client. The default is 64. A home often
// has a /56, but grouping by that can merge the users of a mobile network.
func IPv6Prefix(bits int) IPOption {
	if bits < 1 || bits > 128 {
		panic(fmt.Sprintf("ratelimit: keyfuncs.IPv6Prefix(%d): use 1 to 128, such as 56 or 64", bits))
	}
	return func(k *ipKey) { k.ipv6Bits = bits }
}

type ipKey struct {
	proxies  []string
	vetsPeer bool
	hops     int
	header   string
	ipv6Bits int

	trusted network.Set
	proxied bool
	lastHop hopReader
	warned  atomic.Bool
}

func (k *ipKey) read(r *http.Request, _ request.Framework) (string, error) {
	// The commonest case needs no parsing: a socket writes an IPv4 address in only one way.
	// Every private one begins with 1, and may be a proxy to warn of.
	if !k.proxied && r.RemoteAddr != "" && r.RemoteAddr[0] >= '1' && r.RemoteAddr[0] <= '9' {
		if host, port, _ := strings.Cut(r.RemoteAddr, ":"); !strings.Contains(port, ":") && (host[0] != '1' || !forwarded(r)) {
			return host, nil
		}
	}
	client, _ := k.client(r)
	if !client.IsValid() {
		return "local", nil
	}
	return client.key(k.ipv6Bits), nil
}

func (k *ipKey) spell(values []string) (string, error) {
	text, _, _ := strings.Cut(strings.TrimSpace(values[0]), "/")
	if client := parseAddress(text); client.IsValid() {
		return client.key(k.ipv6Bits), nil
	}
	if text == "" {
		return "", nil
	}
	return "", fmt.Errorf("the value for keyfuncs.IP is not an address; write one like %q", "203.0.113.9")
}

func (k *ipKey) certainClient(r *http.Request) netip.Addr {
	if client, certain := k.client(r); certain {
		return client.Addr
	}
	return netip.Addr{}
}

// client returns who sent the request, and false if that is the peer only for want of a better answer.
func (k *ipKey) client(r *http.Request) (client address, certain bool) {
	peer := parseAddress(r.RemoteAddr)
	if !k.proxied {
		return peer, !k.behindUnknownProxy(r, peer)
	}
	lines := r.Header[k.header]
	if len(lines) == 0 || !k.believes(r, peer) {
		return peer, true
	}
	hops := 0
	for _, line := range slices.Backward(lines) {
		for more := true; more; {
			if line, client, more = k.lastHop(line); !client.IsValid() {
				return peer, false
			}
			if hops++; hops == k.hops || (k.hops == 0 && !k.trusted.Contains(client.Addr)) {
				return client, true
			}
		}
	}
	if k.hops > 0 {
		return peer, false
	}
	return client, true
}

func (k *ipKey) believes(r *http.Request, peer address) bool {
	onUnixSocket := r.RemoteAddr == "" || r.RemoteAddr[0] == '@' || r.RemoteAddr[0] == '/'
	return !k.vetsPeer || k.trusted.Contains(peer.Addr) || (k.trusted.Unix && onUnixSocket)
}

func forwarded(r *http.Request) bool {
	return r.Header["X-Forwarded-For"] != nil || r.Header["Forwarded"] != nil || r.Header["X-Real-Ip"] != nil
}

// behindUnknownProxy tells whether a private peer is forwarding for others, and says so in the log once.
func (k *ipKey) behindUnknownProxy(r *http.Request, peer address) bool {
	if peer.IsValid() && !peer.IsPrivate() && !peer.IsLoopback() && !peer.IsLinkLocalUnicast() {
		return false
	}
	if !forwarded(r) {
		return false
	}
	if !k.warned.Load() && !k.warned.Swap(true) {
		slog.Warn("ratelimit: a private peer sends forwarding headers, but no proxy is trusted, so all its clients share one limit; " +
			`if it is your proxy, name its network, as in keyfuncs.IP(keyfuncs.TrustProxies("10.0.0.0/8"))`)
	}
	return true
}
