package core_test

import (
	"testing"
	"time"

	"github.com/ratelimit/ratelimit/core"
)

// Under PolicyFor, a policy may be built for every request.
func BenchmarkBuildPolicy(b *testing.B) {
	berlin, n := zone(b, "Europe/Berlin"), 0
	for name, build := range map[string]func() core.Policy{
		"SlidingWindow":    func() core.Policy { return core.SlidingWindow(100, time.Minute) },
		"TokenBucketBurst": func() core.Policy { return core.TokenBucket(100, time.Second).Burst(500) },
		"Calendar":         func() core.Policy { return core.Calendar(10000, core.Month, berlin) },
		"NeverTheSame":     func() core.Policy { n++; return core.SlidingWindow(n, time.Hour) },
		"CalendarStartDay": func() core.Policy { n++; return core.Calendar(10000, core.Month, berlin).StartDay(n%31 + 1) },
	} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				build()
			}
		})
	}
}
