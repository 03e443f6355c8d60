package keyfuncs

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"

	"github.com/ratelimit/ratelimit/internal/network"
	"github.com/ratelimit/ratelimit/internal/request"
)

// IP counts by client address. By default that is the socket's peer, and no header is believed; behind
// a proxy, add [TrustProxies].
//
// One client is one key however its address is written. IPv6 addresses are grouped by /64, and one that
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

	field := request.Field{Name: "address", Public: true, Narrow: true, AdviceHeaders: new(k.forwardingHeaders())[:]}
	if k.proxied {
		field.Headers = []string{k.header}
	}
	s := &request.Source{Read: k.read, FromValues: k.fromValues, HasNormalForm: true, Parts: 1, Fields: []request.Field{field}, Client: k.describe}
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
	return func(k *ipKey) { k.proxies, k.checksPeer = append(k.proxies, networks...), true }
}

// TrustHops takes the n-th address from the right of the forwarding header as the client, for proxies
// whose number is fixed but whose addresses are not. If there are fewer, the peer is the client.
//
// Any peer is trusted unless TrustProxies is also given. So make sure that only the proxies can reach the app.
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
	proxies    []string
	checksPeer bool
	hops       int
	header     string
	ipv6Bits   int

	trusted network.Set
	proxied bool
	lastHop hopReader
}

func (k *ipKey) read(r *http.Request, _ request.Framework) (string, error) {
	// The most common case needs no parsing: a socket writes an IPv4 address in only one way.
	if !k.proxied && r.RemoteAddr != "" && r.RemoteAddr[0] >= '1' && r.RemoteAddr[0] <= '9' {
		// An IPv6 address has a colon among its first five bytes.
		if colon := strings.IndexByte(r.RemoteAddr, ':'); colon > 4 {
			return r.RemoteAddr[:colon], nil
		}
	}
	client, _ := k.findClient(r)
	if !client.IsValid() {
		return localKey, nil
	}
	return client.key(k.ipv6Bits), nil
}

// localKey is the key of peers without an address, such as those on a unix socket.
const localKey = "local"

func (k *ipKey) fromValues(values []string) (string, error) {
	text, _, _ := strings.Cut(strings.TrimSpace(values[0]), "/")
	if client := parseAddress(text); client.IsValid() {
		return client.key(k.ipv6Bits), nil
	}
	if text == "" || text == localKey {
		return text, nil
	}
	return "", fmt.Errorf("the value for keyfuncs.IP is not an address; write one like %q", "203.0.113.9")
}
