package nethttp

import (
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"
	"unsafe"

	"github.com/ratelimit/ratelimit/core"
)

// Headers is a set of header families, for [WithHeaders].
type Headers uint8

const (
	// NoHeaders describes the limit to nobody.
	NoHeaders Headers = 0
	// XRateLimit is the default: X-RateLimit-Limit, X-RateLimit-Remaining and X-RateLimit-Reset. The
	// last is in Unix seconds, rounded up.
	XRateLimit Headers = 1
	// IETF is RateLimit and RateLimit-Policy, as in draft-ietf-httpapi-ratelimit-headers-10.
	IETF Headers = 2
)

// These are in canonical form, so that they can index a Header directly.
const (
	limitHeader      = "X-Ratelimit-Limit"
	remainingHeader  = "X-Ratelimit-Remaining"
	resetHeader      = "X-Ratelimit-Reset"
	retryAfterHeader = "Retry-After"
	ietfHeader       = "Ratelimit"
	ietfPolicyHeader = "Ratelimit-Policy"
)

// A printer cuts header values from memory that was allocated for one response, in one piece.
type printer struct {
	values []string
	digits []byte
}

// text returns a value with no spare capacity, so that adding to its header cannot overwrite the next.
func (p *printer) text(text string) []string {
	value := p.values[:1:1]
	value[0], p.values = text, p.values[1:]
	return value
}

func (p *printer) number(n int64) []string {
	digits := strconv.AppendInt(p.digits, n, 10)
	p.digits = digits[len(digits):]
	return p.text(unsafe.String(&digits[0], len(digits))) // these bytes are never written again
}

type printed struct {
	n    int
	text string
}

func (p *printer) describe(h http.Header, d *core.Decision, r *rule) {
	if usual := r.usualLimit.Load(); usual != nil && usual.n == d.Limit {
		h[limitHeader] = p.text(usual.text)
	} else {
		h[limitHeader] = p.number(int64(d.Limit))
		if usual == nil {
			r.usualLimit.Store(&printed{d.Limit, strconv.Itoa(d.Limit)})
		}
	}
	h[remainingHeader] = p.number(int64(d.Remaining))
	h[resetHeader] = p.number(resetSecond(d))
}

func resetSecond(d *core.Decision) int64 { return (d.ResetAt().UnixMicro() + 1e6 - 1) / 1e6 }

// seconds rounds a positive duration up.
func seconds(d time.Duration) int64 { return int64((d-1)/time.Second) + 1 }

// describe sets the headers of an admitted request, unless a guard before this one is nearer its limit.
func (g *Guard) describe(h http.Header, v *core.Verdict) {
	if g.headers&XRateLimit != 0 && (len(h) == 0 || tighterThanSet(h, &v.Decision)) {
		memory := new(struct {
			values [3]string
			digits [32]byte
		})
		p := printer{memory.values[:], memory.digits[:0]}
		p.describe(h, &v.Decision, g.rules[v.Rule])
	}
	if g.headers&IETF != 0 {
		_, parameters, _ := strings.Cut(h.Get(ietfHeader), `";r=`)
		if remaining, _, _ := strings.Cut(parameters, ";"); int64(v.Remaining) < numberOr(remaining, math.MaxInt64) {
			g.describeIETF(h, v, v.ResetAfter)
		}
	}
}

func tighterThanSet(h http.Header, d *core.Decision) bool {
	set := h[remainingHeader]
	if len(set) == 0 {
		return true
	}
	remaining := numberOr(set[0], math.MaxInt64)
	return int64(d.Remaining) < remaining || (int64(d.Remaining) == remaining && resetSecond(d) > numberOr(h.Get(resetHeader), 0))
}

func numberOr(text string, otherwise int64) int64 {
	if text == "" {
		return otherwise
	}
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return n
	}
	return otherwise
}

// describeRefusal sets the headers of a 429, and returns room for one more value.
func (g *Guard) describeRefusal(h http.Header, v *core.Verdict) []string {
	memory := new(struct {
		values [5]string
		digits [48]byte
	})
	p := printer{memory.values[:], memory.digits[:0]}
	if v.RetryAfter > 0 {
		h[retryAfterHeader] = p.number(seconds(v.RetryAfter))
	}
	if g.headers&XRateLimit != 0 && v.Limit > 0 {
		p.describe(h, &v.Decision, g.rules[v.Rule])
	}
	if g.headers&IETF != 0 && v.Limit > 0 {
		g.describeIETF(h, v, v.RetryAfter) // the draft wants Retry-After to be no earlier than t
	}
	return p.values[:0:1]
}

func (g *Guard) describeIETF(h http.Header, v *core.Verdict, more time.Duration) {
	name := g.rules[v.Rule].quoted
	limit := name + ";r=" + strconv.Itoa(v.Remaining)
	policy := name + ";q=" + strconv.Itoa(v.Limit)
	if more > 0 {
		limit += ";t=" + strconv.FormatInt(seconds(more), 10)
	}
	if window := v.Window().Round(time.Microsecond); window >= time.Second {
		policy += ";w=" + strconv.FormatInt(seconds(window), 10)
	} else if v.Concurrent() {
		policy += `;qu="concurrent-requests"`
	}
	values := []string{limit, policy}
	h[ietfHeader], h[ietfPolicyHeader] = values[:1:1], values[1:]
}
