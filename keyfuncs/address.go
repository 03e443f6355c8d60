package keyfuncs

import (
	"net/netip"
	"strings"

	"github.com/ratelimit/ratelimit/internal/network"
)

// An address is an IP address, unmapped and without a zone. The zero address is one that did not parse.
type address struct {
	netip.Addr
	// text is the key, if the address was written in just that form.
	text string
}

// parseAddress reads an address with or without a port or brackets.
func parseAddress(text string) address {
	if inner, bracketed := strings.CutPrefix(text, "["); bracketed {
		var closed bool
		if text, _, closed = strings.Cut(inner, "]"); !closed {
			return address{}
		}
	} else if colon := strings.LastIndexByte(text, ':'); colon > 0 && strings.IndexByte(text, ':') == colon {
		text = text[:colon]
	}
	addr, _ := netip.ParseAddr(text)
	if addr.Is4() {
		return address{addr, text}
	}
	return address{Addr: addr.Unmap().WithZone("")}
}

// key returns one text for all the addresses that a client can choose among.
func (a address) key(ipv6Bits int) string {
	if a.text != "" {
		return a.text
	}
	addr := network.WrappedIPv4(a.Addr)
	if addr.Is4() {
		return addr.String()
	}
	prefix, _ := addr.Prefix(ipv6Bits)
	return string(prefix.AppendTo(make([]byte, 0, 48)))
}
