package nethttp

import (
	"cmp"
	"log/slog"
	"slices"

	"github.com/ratelimit/ratelimit/core"
)

func (g *Guard) log() *slog.Logger { return cmp.Or(g.logger, slog.Default()) }

// logError reports an error under a rule, or under none if the index is negative. Clients can cause
// errors at will, so the log is throttled.
func (g *Guard) logError(message string, rule int, err error) {
	g.rules[max(rule, 0)].throttle.Do(func() {
		g.log().Error("ratelimit: "+message, "rule", g.ruleName(rule), "error", err)
	})
}

func (g *Guard) ruleName(rule int) string {
	if rule < 0 {
		return ""
	}
	return g.rules[rule].Name
}

// logDryRuns gives dry runs somewhere to report when there is no observer.
func (g *Guard) logDryRuns() {
	if g.observed || !slices.ContainsFunc(g.rules, func(r *rule) bool { return r.DryRun }) {
		return
	}
	g.core = append(g.core, core.WithObserver(func(e core.Event) {
		if e.DryRun && e.Outcome != core.Admitted && e.Outcome != core.Cancelled {
			g.rules[g.ruleIndex(e.Rule)].throttle.Do(func() {
				g.log().Info("ratelimit: a dry run would have stopped a request", "rule", e.Rule, "outcome", e.Outcome)
			})
		}
	}))
}
