package guard

import (
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/ratelimit/ratelimit/core"
)

// The fields of draft-ietf-httpapi-ratelimit-headers-10, in canonical form.
const (
	ietfHeader       = "Ratelimit"
	ietfPolicyHeader = "Ratelimit-Policy"
)

// describeIETF sets both fields, unless an earlier guard's say more about when the client can go on.
func describeIETF(h http.Header, b *valueBuffer, rule *compiledRule, d *core.RuleDecision) {
	remaining, untilMore := int64(d.Remaining), seconds(d.RefillAfter)
	if !d.Allowed {
		untilMore = seconds(d.RetryAfter)
	}
	switch setRemaining, setUntilMore := readIETF(h); {
	case d.Allowed && (setRemaining < remaining || (setRemaining == remaining && setUntilMore >= untilMore)):
		return
	case setRemaining == 0 && untilMore > 0 && setUntilMore > untilMore:
		h[retryAfterHeader] = b.number(setUntilMore) // the draft wants Retry-After to be no earlier than t
		return
	}

	limit := rule.quotedName + ";r=" + strconv.Itoa(d.Remaining)
	if untilMore > 0 {
		limit += ";t=" + strconv.FormatInt(untilMore, 10)
	}
	policy := rule.quotedName + ";q=" + strconv.Itoa(d.Limit)
	if window := d.Window().Round(time.Microsecond); window >= time.Second {
		policy += ";w=" + strconv.FormatInt(seconds(window), 10)
	} else if d.Concurrent() {
		policy += `;qu="concurrent-requests"`
	}
	h[ietfHeader], h[ietfPolicyHeader] = b.text(limit), b.text(policy)
}

// readIETF returns the r and t that an earlier guard has set.
func readIETF(h http.Header) (remaining, untilMore int64) {
	_, parameters, _ := strings.Cut(h.Get(ietfHeader), `";r=`)
	r, t, _ := strings.Cut(parameters, ";t=")
	return numberOr(r, math.MaxInt64), numberOr(t, 0)
}
