package guard

import (
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/ratelimit/ratelimit/internal/request"
)

// This file serves frameworks that are not built on net/http. nethttp/adapter explains its names.

// Parts is adapter.Parts.
type Parts struct {
	Whole   bool
	Headers []string
}

// Parts returns what the rules read of a request.
func (s *RuleSet) Parts() Parts { return s.parts }

func (s *RuleSet) partsRead() (parts Parts) {
	config := &s.guard.config
	takesRequest := func(r Responder) bool { return r.HTTP != nil }
	if s.needs&request.UserFunc != 0 || s.changesRequest || slices.ContainsFunc(slices.Concat(config.OnRefused, config.OnError), takesRequest) {
		return Parts{Whole: true}
	}
	for _, r := range s.rules {
		if r.key == nil { // an error, which compile reports
			continue
		}
		for _, field := range slices.Concat(r.key.Fields, r.address.Fields) {
			if !field.Narrow {
				return Parts{Whole: true}
			}
			parts.Headers = append(parts.Headers, field.Headers...)
		}
	}
	slices.Sort(parts.Headers)
	return Parts{Headers: slices.Compact(parts.Headers)}
}

// keepable returns a key that can be kept after the request has ended.
func keepable(key string, f request.Framework) string {
	if _, reuses := f.(interface{ ReusesStrings() }); reuses {
		return strings.Clone(key)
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
