// Package storetest checks that a Store keeps the promises of the policies. Every store passes it unchanged.
package storetest

import (
	"testing"
	"time"

	"github.com/ratelimit/ratelimit/core"
)

// A Factory returns an empty store that takes its time from now alone.
type Factory func(t *testing.T, now func() time.Time) core.Store

// Run runs the suite. Each subtest is named for the promise that it checks, and gets stores of its own.
func Run(t *testing.T, newStore Factory) {
	for _, promise := range []struct {
		name  string
		check func(*rig)
	}{
		{"an unused key takes exactly n", unusedKeyTakesN},
		{"parallel callers get exactly n", parallelCallersGetN},
		{"published behaviour", publishedBehaviour},
		{"windows follow the calendar", windowsFollowTheCalendar},
		{"queues give turns in order", queuesGiveTurns},
		{"warm-up follows its curve", warmUpFollowsItsCurve},
		{"decisions match a plain model", decisionsMatchModels},
		{"the token bucket matches x-time-rate", bucketMatchesRate},
		{"no span of a sliding window is over", noSpanIsOver},
		{"RetryAfter is exact", retryAfterIsExact},
		{"RefillAfter is exact", refillAfterIsExact},
		{"rates do not drift", ratesDoNotDrift},
		{"setting the clock back gives no quota", settingTheClockBackGivesNothing},
		{"a refusal costs nothing", refusalsCostNothing},
		{"Peek charges nothing", peekChargesNothing},
		{"costs are checked", costsAreChecked},
		{"the largest policies work", largestPoliciesWork},
		{"usage survives a change of limit", usageSurvivesAChange},
		{"names keep counts apart", namesKeepCountsApart},
		{"state lives as long as it matters", stateLives},
		{"a refund goes to the window that was charged", refundsGoToTheirWindow},
		{"an extra charge makes debt", extraChargesMakeDebt},
		{"a cancelled waiter shares no turn", cancelledWaitersShareNoTurn},
		{"permits are held until released", permitsAreHeld},
		{"bans", bans},
		{"bans by outcome", bansByOutcome},
		{"a dry run never refuses", dryRunsNeverRefuse},
	} {
		t.Run(promise.name, func(t *testing.T) { promise.check(newRig(t, newStore)) })
	}
}
