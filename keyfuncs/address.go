package keyfuncs

import (
	"net/netip"
	"strings"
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

var (
	nat64     = netip.MustParsePrefix("64:ff9b::/96")
	sixToFour = netip.MustParsePrefix("2002::/16")
	teredo    = netip.MustParsePrefix("2001::/32")
)

// key returns one text for all the addresses that a client can choose among.
func (a address) key(ipv6Bits int) string {
	if a.text != "" {
		return a.text
	}
	addr := unwrap(a.Addr)
	if addr.Is4() {
		return addr.String()
	}
	prefix, _ := addr.Prefix(ipv6Bits)
	return string(prefix.AppendTo(make([]byte, 0, 48)))
}

// unwrap returns the IPv4 address that an IPv6 one only stands for. Grouped by prefix, NAT64 and Teredo
// clients would share a key with strangers, and a 6to4 client would have 65,536 of them.
func unwrap(addr netip.Addr) netip.Addr {
	b := addr.As16()
	switch {
	case nat64.Contains(addr):
		return netip.AddrFrom4([4]byte(b[12:]))
	case sixToFour.Contains(addr):
		return netip.AddrFrom4([4]byte(b[2:]))
	case teredo.Contains(addr):
		return netip.AddrFrom4([4]byte{^b[12], ^b[13], ^b[14], ^b[15]})
	}
	return addr
}
