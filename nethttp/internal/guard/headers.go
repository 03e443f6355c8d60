package guard

import (
	"fmt"
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"
	"unsafe"

	"github.com/ratelimit/ratelimit/core"
)

// headerNames are in canonical form, so that they can index a Header directly.
type headerNames struct{ limit, remaining, reset string }

var commonHeaders = &headerNames{"X-Ratelimit-Limit", "X-Ratelimit-Remaining", "X-Ratelimit-Reset"}

const retryAfterHeader = "Retry-After"

func headerNamesFor(suffix string) (*headerNames, error) {
	if suffix == "" {
		return commonHeaders, nil
	}
	word := strings.TrimLeft(strings.TrimSpace(suffix), "-")
	if (&http.Cookie{Name: word}).Valid() != nil { // the two kinds of name have the same grammar
		return commonHeaders, fmt.Errorf(`the header suffix %q cannot be in a header's name; use letters, digits and dashes, as in "Tokens"`, suffix)
	}
	word = "-" + http.CanonicalHeaderKey(word)
	return &headerNames{commonHeaders.limit + word, commonHeaders.remaining + word, commonHeaders.reset + word}, nil
}

// A valueBuffer holds the header values of one response, so that they take one allocation.
type valueBuffer struct {
	values []string
	digits []byte
}

// text returns a value with no spare capacity, so that adding to its header cannot overwrite the next value.
func (b *valueBuffer) text(text string) []string {
	if len(b.values) == 0 {
		return []string{text}
	}
	value := b.values[:1:1]
	value[0], b.values = text, b.values[1:]
	return value
}

// digitPairs has the two digits of each number below 100.
var digitPairs = func() (pairs [100][2]byte) {
	for n := range byte(len(pairs)) {
		pairs[n] = [2]byte{'0' + n/10, '0' + n%10}
	}
	return pairs
}()

// number fills the buffer from its end, which saves the copy that strconv would make.
func (b *valueBuffer) number(n int64) []string {
	digits := b.digits
	for rest, start := uint64(n), len(digits)-2; start >= 0; start -= 2 {
		pair := rest % 100
		*(*[2]byte)(digits[start:]) = digitPairs[pair]
		if rest /= 100; rest > 0 {
			continue
		}
		if pair < 10 {
			start++
		}
		b.digits = digits[:start]
		return b.text(unsafe.String(&digits[start], len(digits)-start)) // these bytes are never written again
	}
	return b.text(strconv.FormatInt(n, 10))
}

type formatted struct {
	n    int
	text string
}

// SetHeaders describes the limits of an admitted request.
func (res *Result) SetHeaders(h http.Header) {
	res.header = h
	if config := &res.set.guard.config; res.verdict.Rule < 0 || (!config.XRateLimit && !config.IETF) {
		return
	}
	memory := new(struct {
		values [3]string
		digits [32]byte
	})
	res.describeLimits(h, &valueBuffer{memory.values[:], memory.digits[:]})
}

func (res *Result) describeLimits(h http.Header, b *valueBuffer) {
	s, v := res.set, &res.verdict
	if len(s.headerSets) == 1 || res.err != nil { // with an error, only one rule has a decision
		s.describe(h, b, &v.RuleDecision)
		return
	}
	for _, names := range s.headerSets {
		strictest := v.Among(func(rule int) bool { return s.rules[rule].headers == names && !s.rules[rule].DryRun })
		s.describe(h, b, &strictest)
	}
}

// sharedHeaders returns the set's one value for these names, so that they can be compared as pointers.
func (s *RuleSet) sharedHeaders(names *headerNames) *headerNames {
	for _, known := range s.headerSets {
		if *known == *names {
			return known
		}
	}
	s.headerSets = append(s.headerSets, names)
	return names
}

// describe sets the headers for one decision. An admission leaves those of an earlier guard that has less left.
func (s *RuleSet) describe(h http.Header, b *valueBuffer, d *core.RuleDecision) {
	if d.Rule < 0 || d.Limit == 0 {
		return
	}
	config, rule := &s.guard.config, s.rules[d.Rule]
	names := rule.headers
	if config.IETF && names == commonHeaders {
		describeIETF(h, b, rule, d)
	}
	wanted := config.XRateLimit || (config.IETF && names != commonHeaders)
	if wanted && (!d.Allowed || len(h) == 0 || names.stricterThanSet(h, &d.Decision)) {
		h[names.limit] = rule.limitValue(b, d.Limit)
		h[names.remaining] = b.number(int64(d.Remaining))
		h[names.reset] = b.number(resetSecond(&d.Decision))
	}
}

func (r *compiledRule) limitValue(b *valueBuffer, limit int) []string {
	usual := r.usualLimit.Load()
	if usual == nil {
		r.usualLimit.Store(&formatted{limit, strconv.Itoa(limit)})
	} else if usual.n == limit {
		return b.text(usual.text)
	}
	return b.number(int64(limit))
}

func (n *headerNames) stricterThanSet(h http.Header, d *core.Decision) bool {
	set := h[n.remaining]
	if len(set) == 0 {
		return true
	}
	remaining := numberOr(set[0], math.MaxInt64)
	return int64(d.Remaining) < remaining || (int64(d.Remaining) == remaining && resetSecond(d) > numberOr(h.Get(n.reset), 0))
}

// resetSecond rounds up.
func resetSecond(d *core.Decision) int64 {
	at := d.ResetAt()
	return max(at.Unix()+int64(min(at.Nanosecond(), 1)), 0)
}

// seconds rounds a duration up.
func seconds(d time.Duration) int64 { return int64((d + time.Second - 1) / time.Second) }

func numberOr(text string, otherwise int64) int64 {
	if text == "" {
		return otherwise
	}
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return n
	}
	return otherwise
}
