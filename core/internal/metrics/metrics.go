// Package metrics is the counting that the exporters for Prometheus and OpenTelemetry share.
package metrics

import (
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/ratelimit/ratelimit/core"
)

// Outcomes lists the outcomes, in the order that Instruments.Decided numbers them.
var Outcomes = [...]core.Outcome{core.Admitted, core.Refused, core.Banned, core.Denied, core.Cancelled, core.Failed, core.Shed}

// Labels name the metrics of one rule. An exporter gets them as valid UTF-8.
type Labels struct {
	Limiter, Rule string
	DryRun        bool
}

// Instruments are an exporter's metrics for one rule, with their labels already looked up. The event is
// passed by value, since a pointer to it would make each request allocate.
type Instruments interface {
	Decided(e core.Event, outcome int)
	Degraded(e core.Event)
	Waited(e core.Event)
	StoreAnswered(e core.Event)
}

// A Recorder passes events on to an exporter's instruments, and keeps track of the limiters that send them.
type Recorder struct {
	newInstruments func(Labels) Instruments
	// rules is replaced, never changed, so that a request reads it without a lock.
	rules  atomic.Pointer[map[Labels]Instruments]
	adding sync.Mutex

	limiters
}

// NewRecorder returns a Recorder that calls newInstruments once for each rule.
func NewRecorder(newInstruments func(Labels) Instruments) *Recorder {
	r := &Recorder{newInstruments: newInstruments}
	r.rules.Store(&map[Labels]Instruments{})
	return r
}

// Observe records an event.
func (r *Recorder) Observe(e core.Event) {
	r.watch(e.Monitor)
	labels := Labels{e.Name, e.Rule, e.DryRun}
	instruments := (*r.rules.Load())[labels]
	if instruments == nil {
		instruments = r.add(labels)
	}
	if i := slices.Index(Outcomes[:], e.Outcome); i >= 0 {
		instruments.Decided(e, i)
	}
	if e.Degraded {
		instruments.Degraded(e)
	}
	if e.Waited > 0 && !e.DryRun {
		instruments.Waited(e)
	}
	if e.StoreLatency > 0 {
		instruments.StoreAnswered(e)
	}
}

func (r *Recorder) add(labels Labels) Instruments {
	r.adding.Lock()
	defer r.adding.Unlock()
	rules := maps.Clone(*r.rules.Load())
	if rules[labels] == nil {
		rules[labels] = r.newInstruments(Labels{validLabel(labels.Limiter), validLabel(labels.Rule), labels.DryRun})
		r.rules.Store(&rules)
	}
	return rules[labels]
}

func validLabel(text string) string { return strings.ToValidUTF8(text, "?") }
