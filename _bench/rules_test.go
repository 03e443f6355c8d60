package bench

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/keyfuncs"
	"github.com/ratelimit/ratelimit/nethttp"
)

// The rules that real apps use are timed in turns with the one-line use, so that their ratios can be compared.
func BenchmarkRules(b *testing.B) {
	bucket := tokenBucket(plenty)
	rules := []nethttp.Rule{
		{Name: "One line", Policy: bucket},
		{Name: "PolicyFor", PolicyFor: func(*http.Request) (core.Policy, error) { return bucket, nil }},
		{Name: "Cost", Policy: bucket, Cost: func(*http.Request) int { return 2 }},
		{Name: "Counts, kept", Policy: bucket, Counts: func(int) bool { return true }},
		{Name: "Counts, refunded", Policy: bucket, Counts: func(int) bool { return false }},
		{Name: "Concurrency", Policy: core.Concurrency(10)},
	}
	columns := []string{"Router"}
	for _, rule := range rules {
		columns = append(columns, rule.Name)
	}
	table("Rules in memory: ns a request less the router's own time, and times the one-line use", columns...)
	for _, on := range frameworks {
		contenders := []contender{serving("bare", on.bare)}
		for _, rule := range rules {
			rule.Key = keyfuncs.IP()
			contenders = append(contenders, serving(rule.Name, func() http.Handler { return on.guarded(must(nethttp.New([]nethttp.Rule{rule}))) }))
		}
		results, cells := lessFirst(load{size: len(clients), callers: 1}.race(b, on.name, contenders...)), []string{on.name}
		for _, r := range results {
			cells = append(cells, fmt.Sprintf("%.0f (%.2f)", r.nanos, r.nanos/results[0].nanos))
		}
		if len(results) > 0 {
			printRow(cells...)
		}
	}
}
