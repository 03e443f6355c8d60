package keyfuncs

import (
	"net/http"
	"slices"

	"github.com/ratelimit/ratelimit/internal/request"
)

// An origin says where the address of a request was found.
type origin uint8

const (
	// The address is the peer's, because the peer is not trusted, sent no header, or sent an unreadable one.
	untrustedPeer origin = iota
	peerWithoutHeader
	unreadableHeader
	// The address is in the header: it is the leftmost entry, or there are more entries on its left.
	leftmostEntry
	innerEntry
)

func (k *ipKey) findClient(r *http.Request) (address, origin) {
	peer := parseAddress(r.RemoteAddr)
	if !k.proxied || !k.believes(r, peer) {
		return peer, untrustedPeer
	}
	lines := r.Header[k.header]
	if len(lines) == 0 {
		return peer, peerWithoutHeader
	}
	hops := 0
	for i, line := range slices.Backward(lines) {
		for more := true; more; {
			var hop address
			if line, hop, more = k.lastHop(line); !hop.IsValid() {
				return peer, unreadableHeader
			}
			leftmost := i == 0 && !more
			hops++
			switch found := hops == k.hops || (k.hops == 0 && (leftmost || !k.trusted.Contains(hop.Addr))); {
			case found && leftmost:
				return hop, leftmostEntry
			case found:
				return hop, innerEntry
			}
		}
	}
	return peer, unreadableHeader // it has too few entries
}

func (k *ipKey) believes(r *http.Request, peer address) bool {
	onUnixSocket := r.RemoteAddr == "" || r.RemoteAddr[0] == '@' || r.RemoteAddr[0] == '/'
	return !k.checksPeer || k.trusted.Contains(peer.Addr) || (k.trusted.Unix && onUnixSocket)
}

func (k *ipKey) forwardingHeaders() [4]string {
	return [...]string{k.header, "X-Forwarded-For", "Forwarded", "X-Real-Ip"}
}

// forwardingHeader returns the name of a header by which r claims to be forwarded, or "".
func (k *ipKey) forwardingHeader(r *http.Request) string {
	for _, name := range k.forwardingHeaders() {
		if r.Header[name] != nil {
			return name
		}
	}
	return ""
}

// describe tells how far the address that a request is counted under can be relied on.
func (k *ipKey) describe(r *http.Request) request.Client {
	addr, from := k.findClient(r)
	client := request.Client{Addr: addr.Addr}
	switch header := k.forwardingHeader(r); {
	case header == "":
		client.Certain = true
	case from == untrustedPeer:
		client.Advice = "the peer sends " + header + ", but is not trusted. If it is your proxy or CDN, name its network in keyfuncs.TrustProxies"
	case from == peerWithoutHeader:
		client.Hidden = true
		client.Advice = "a trusted proxy sends " + header + " but not " + k.header + ". Make it send that, or name its header with keyfuncs.ProxyHeader"
	case from == unreadableHeader:
		client.Hidden = true
		client.Advice = k.header + " has an entry that is not an address, or too few entries. Check what your proxies write, and keyfuncs.TrustHops"
	case from == innerEntry:
		client.Certain = true
		client.Advice = k.header + " has more addresses before the one that is counted. If that one is your proxy or CDN, add it to keyfuncs.TrustProxies or TrustHops"
	case k.hidesOutsider(r, addr):
		client.Hidden = true
		client.Advice = k.header + " names only proxies, and another header names someone else. Make your first proxy send " + k.header + ", or use keyfuncs.ProxyHeader"
	default:
		client.Certain = true
	}
	return client
}

// hidesOutsider tells whether the leftmost entry is itself a proxy, while another header names someone else.
func (k *ipKey) hidesOutsider(r *http.Request, leftmost address) bool {
	if !k.trusted.Contains(leftmost.Addr) {
		return false
	}
	for _, name := range k.forwardingHeaders() {
		if lines := r.Header[name]; len(lines) > 0 {
			if _, hop, _ := hopReaderFor(name)(lines[len(lines)-1]); !k.trusted.Contains(hop.Addr) {
				return true
			}
		}
	}
	return false
}
