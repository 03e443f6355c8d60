package guard

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/ratelimit/ratelimit/core"
)

// A rule's recent past is kept in Steps steps, each Step long.
const (
	Step  = 5 * time.Second
	Steps = 60
)

// Traffic is the number of requests with each kind of outcome. Those of a dry run are what it would have decided.
type Traffic struct {
	Admitted int64 `json:"admitted"`
	// Refused includes requests of clients that are banned or have no access.
	Refused int64 `json:"refused"`
	Shed    int64 `json:"shed"`
	Failed  int64 `json:"failed"`
}

// rates counts the outcomes of one rule. A request takes no lock, unless it is the first in its step.
type rates struct {
	start                           time.Time
	step                            atomic.Int64
	admitted, refused, shed, failed atomic.Int64

	mu   sync.Mutex
	past [Steps]Traffic // by step, modulo Steps
}

func newRates() *rates { return &rates{start: time.Now()} }

func (r *rates) add(outcome core.Outcome) {
	if step := int64(time.Since(r.start) / Step); step > r.step.Load() {
		r.mu.Lock()
		r.advance(step)
		r.mu.Unlock()
	}
	switch outcome {
	case core.Admitted:
		r.admitted.Add(1)
	case core.Refused, core.Banned, core.Denied:
		r.refused.Add(1)
	case core.Shed:
		r.shed.Add(1)
	case core.Failed:
		r.failed.Add(1)
	}
}

// advance ends the steps before this one. It needs the lock.
func (r *rates) advance(step int64) {
	last := r.step.Load()
	if step <= last {
		return
	}
	r.past[last%Steps] = Traffic{r.admitted.Swap(0), r.refused.Swap(0), r.shed.Swap(0), r.failed.Swap(0)}
	for idle := max(last+1, step-Steps); idle < step; idle++ {
		r.past[idle%Steps] = Traffic{}
	}
	r.step.Store(step)
}

// recent returns the traffic of each step, oldest first, and for how long it has been counted. The last
// step is not over.
func (r *rates) recent() (steps [Steps]Traffic, elapsed time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	elapsed = time.Since(r.start)
	now := int64(elapsed / Step)
	r.advance(now)
	for age := int64(1); age < Steps && age <= now; age++ {
		steps[Steps-1-age] = r.past[(now-age)%Steps]
	}
	steps[Steps-1] = Traffic{r.admitted.Load(), r.refused.Load(), r.shed.Load(), r.failed.Load()}
	return steps, elapsed
}
