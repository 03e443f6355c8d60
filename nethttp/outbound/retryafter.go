package outbound

import (
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/ratelimit/ratelimit/core"
)

// requestedPause returns how long the response asks the client to stop. It is not positive if it does not ask.
func requestedPause(response *http.Response) time.Duration {
	if response.StatusCode != http.StatusTooManyRequests && response.StatusCode != http.StatusServiceUnavailable {
		return 0
	}
	text := strings.TrimSpace(response.Header.Get("Retry-After"))
	if seconds, err := strconv.ParseFloat(text, 64); err == nil && seconds > 0 { // some APIs send fractions
		return time.Duration(min(seconds, core.MaxPause.Seconds()) * float64(time.Second))
	}
	end, err := http.ParseTime(text)
	if err != nil {
		return 0
	}
	if sent, err := http.ParseTime(response.Header.Get("Date")); err == nil { // the server's clock may differ from ours
		return end.Sub(sent)
	}
	return time.Until(end)
}
