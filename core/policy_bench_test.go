package core_test

import (
	"testing"
	"time"

	"github.com/ratelimit/ratelimit/core"
)

// Under PolicyFor, a policy may be built for every request.
func BenchmarkBuildPolicy(b *testing.B) {
	berlin := zone(b, "Europe/Berlin")
	for name, build := range map[string]func() core.Policy{
		"SlidingWindow":    func() core.Policy { return core.SlidingWindow(100, time.Minute) },
		"TokenBucketBurst": func() core.Policy { return core.TokenBucket(100, time.Second).Burst(500) },
		"Calendar":         func() core.Policy { return core.Calendar(10000, core.Month, berlin) },
		"CalendarStartDay": func() core.Policy { return core.Calendar(10000, core.Month, time.UTC).StartDay(17) },
	} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				build()
			}
		})
	}
}
