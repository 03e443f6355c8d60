// Package network reads lists of networks from configuration.
package network

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"unicode"
)

// A Set is some networks.
type Set struct {
	prefixes []netip.Prefix
	// Unix tells that the list named the peers on a unix socket.
	Unix bool
}

// Parse reads CIDRs, single addresses and the word "unix". An item may itself be a list, as one from
// an environment variable is.
func Parse(items []string) (Set, error) {
	var set Set
	var errs []error
	apart := func(r rune) bool { return r == ',' || r == ';' || unicode.IsSpace(r) }
	for _, item := range strings.FieldsFunc(strings.Join(items, ","), apart) {
		if strings.EqualFold(item, "unix") {
			set.Unix = true
		} else if prefix, err := parsePrefix(item); err == nil {
			set.prefixes = append(set.prefixes, prefix)
		} else {
			errs = append(errs, fmt.Errorf(`%q is not a network; write one like "10.0.0.0/8", "192.0.2.7", "2001:db8::/32" or "unix"`, item))
		}
	}
	return set, errors.Join(errs...)
}

func parsePrefix(text string) (netip.Prefix, error) {
	if !strings.Contains(text, "/") {
		addr, err := netip.ParseAddr(strings.Trim(text, "[]"))
		return netip.PrefixFrom(addr.Unmap(), addr.Unmap().BitLen()), err
	}
	prefix, err := netip.ParsePrefix(text)
	if prefix.Addr().Is4In6() && prefix.Bits() >= 96 {
		prefix = netip.PrefixFrom(prefix.Addr().Unmap(), prefix.Bits()-96)
	}
	return prefix, err
}

// IsEmpty tells whether the list named nothing.
func (s Set) IsEmpty() bool { return len(s.prefixes) == 0 && !s.Unix }

// Contains tells whether an address, unmapped and without a zone, is in the set.
func (s Set) Contains(addr netip.Addr) bool {
	for _, prefix := range s.prefixes {
		if prefix.Contains(addr) {
			return true
		}
	}
	return false
}
