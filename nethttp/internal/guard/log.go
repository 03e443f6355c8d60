package guard

import (
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/ratelimit/ratelimit/core"
)

// Clients can cause each of these messages at will, so all of them are throttled.

const warningInterval = 10 * time.Minute

// logError reports an error under a rule, or under none if the index is -1.
func (s *RuleSet) logError(message string, rule int, err error) {
	s.rules[max(rule, 0)].logLimit.Do(func() {
		s.guard.Logger().Error("ratelimit: "+message, "rule", s.name(rule), "error", err)
	})
}

// dryRunLog returns an observer that logs dry runs, if there are any and nobody else observes them.
func (s *RuleSet) dryRunLog() []func(core.Event) {
	if s.guard.config.Observed || !slices.ContainsFunc(s.rules, func(r *compiledRule) bool { return r.DryRun }) {
		return nil
	}
	return []func(core.Event){func(e core.Event) {
		if e.DryRun && e.Outcome != core.Admitted && e.Outcome != core.Cancelled {
			s.rules[s.index(e.Rule)].logLimit.Do(func() {
				s.guard.Logger().Info("ratelimit: a dry run would have stopped a request", "rule", e.Rule, "outcome", e.Outcome)
			})
		}
	}}
}

// warnIfPooled reports a refusal under an address that may be a proxy's, so that many clients share its limit.
func (s *RuleSet) warnIfPooled(r *http.Request, rule int, key string) {
	address := s.rules[rule].address
	if address.Client == nil || len(r.Header) == 0 {
		return
	}
	client := address.Client(r)
	if client.Advice == "" {
		return
	}
	if counted, _ := address.Read(r, nil); strings.Contains(key, counted) {
		s.guard.proxyWarning.Do(func() {
			s.guard.Logger().Warn("ratelimit: a request was refused under an address that many clients may share: "+client.Advice,
				"rule", s.name(rule), "network", networkOf(client.Addr))
		})
	}
}

// networkOf returns enough of an address to recognise a proxy by. The log holds no keys.
func networkOf(addr netip.Addr) string {
	if !addr.IsValid() {
		return "unix"
	}
	prefix, _ := addr.Prefix(min(addr.BitLen()/2, 32)) // the length is valid
	return prefix.String()
}
