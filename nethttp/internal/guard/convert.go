package guard

import (
	"context"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"

	"github.com/ratelimit/ratelimit/internal/request"
)

// This file serves frameworks that are not built on net/http. nethttp/adapter explains its names.

// Converter is adapter.Converter.
type Converter interface {
	request.Framework
	Convert(whole bool) *http.Request
	Header(name string) []string
	Peer() net.Addr
	Context() context.Context
}

// parts is what the rules read of a request: the whole, or else only some of its headers.
type parts struct {
	whole bool
	// address tells that a key has the address in it. If none does, it is read only when a key is empty.
	address bool
	// context tells that a key, a wait, the store or an observer may use the context.
	context bool
	// adviceHeaders are read only after a refusal.
	headers, adviceHeaders []string
}

func (s *RuleSet) partsRead() (read parts) {
	config := &s.guard.config
	takesRequest := func(r Responder) bool { return r.HTTP != nil }
	if s.needs&request.UserFunc != 0 || s.changesRequest || slices.ContainsFunc(slices.Concat(config.OnRefused, config.OnError), takesRequest) {
		return parts{whole: true}
	}
	read.context = s.needs&request.Values != 0 || len(config.Core) > 0
	for _, r := range s.rules {
		if r.key == nil { // an error, which compile reports
			continue
		}
		read.context = read.context || r.Policy.Waits() || len(r.Overrides) > 0
		read.address = read.address || r.key.IP != nil
		for _, field := range slices.Concat(r.key.Fields, r.address.Fields) {
			if !field.Narrow {
				return parts{whole: true}
			}
			read.headers, read.adviceHeaders = union(read.headers, field.Headers), union(read.adviceHeaders, field.AdviceHeaders)
		}
	}
	return read
}

func union(a, b []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(append(a, b...))))
}

// DecideConverted is Decide for a request that is not net/http's.
func (s *RuleSet) DecideConverted(c Converter, res *Result) {
	r := c.Convert(s.parts.whole)
	if s.parts.whole {
		s.Decide(r, c, res)
		return
	}
	if addHeaders(r, c, s.parts.headers); s.parts.address {
		addAddress(r, c)
	}
	if s.parts.context || s.overrides.Active() {
		addContext(r, c)
	}
	if s.Decide(r, c, res); res.NeedsServe() {
		addContext(r, c)
	}
}

func addContext(r *http.Request, from Converter) {
	if ctx := from.Context(); ctx != context.Background() {
		*r = *r.WithContext(ctx)
	}
}

// withAdviceHeaders returns the request, with the headers that show whether its address may be a proxy's.
func (res *Result) withAdviceHeaders() *http.Request {
	if c, ok := res.framework.(Converter); ok {
		if addHeaders(res.request, c, res.set.parts.adviceHeaders); len(res.request.Header) > 0 {
			addAddress(res.request, c)
		}
	}
	return res.request
}

func addHeaders(r *http.Request, from Converter, names []string) {
	for _, name := range names {
		if values := from.Header(name); values != nil {
			r.Header[name] = values
		}
	}
}

// addAddress gives a converted request its RemoteAddr, if it has none yet.
func addAddress(r *http.Request, f request.Framework) {
	c, ok := f.(Converter)
	if !ok || r.RemoteAddr != "" {
		return
	}
	switch peer := c.Peer().(type) {
	case nil:
	case *net.TCPAddr: // its String takes three times as long, and no key reads the port
		addr, _ := netip.AddrFromSlice(peer.IP)
		r.RemoteAddr = string(netip.AddrPortFrom(addr.Unmap(), 0).AppendTo(make([]byte, 0, 48)))
	default:
		r.RemoteAddr = peer.String()
	}
}

// keepable returns a key that can be kept after the request has ended.
func (r *compiledRule) keepable(key string, f request.Framework) string {
	if r.key.Needs&request.Values != 0 {
		if _, reuses := f.(interface{ ReusesStrings() }); reuses {
			return strings.Clone(key)
		}
	}
	return key
}

// CommonHeaders returns the values of the three X-RateLimit headers, if SetHeaders would set just those.
func (res *Result) CommonHeaders() (limit, remaining, reset int64, ok bool) {
	s, d := res.set, &res.verdict.RuleDecision
	if config := &s.guard.config; !config.XRateLimit || config.IETF || len(s.headerSets) > 1 || s.headerSets[0] != commonHeaders || d.Rule < 0 || d.Limit == 0 {
		return 0, 0, 0, false
	}
	return int64(d.Limit), int64(d.Remaining), resetSecond(&d.Decision), true
}

// SetRefusalHeaders sets the headers that Respond would.
func (res *Result) SetRefusalHeaders(h http.Header) {
	res.describeRefusal(h, new(valueBuffer), len(h) > 0)
}

// Detach leaves the end of the request to the returned function, of which only the first call acts.
func (res *Result) Detach() (finish func(status int)) {
	res.postponed = true
	later := *res // a copy, so that other requests keep their Result on the stack
	var once sync.Once
	return func(status int) { once.Do(func() { later.finish(status) }) }
}
