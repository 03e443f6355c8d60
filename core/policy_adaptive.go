package core

import (
	"errors"
	"fmt"
	"strconv"
)

// A Priority says which requests an [Adaptive] policy sheds first: those with the lowest.
type Priority int

// Normal is the default.
const (
	Low Priority = iota - 1
	Normal
	High
)

// String returns "low", "normal" or "high".
func (p Priority) String() string {
	if p < Low || p > High {
		return strconv.Itoa(int(p))
	}
	return [...]string{"low", "normal", "high"}[p-Low]
}

var errAdaptiveInAll = errors.New("core.All cannot include core.Adaptive(); give it a rule of its own")

// Adaptive protects a server from overload. It finds how many requests the server can handle at once,
// and sheds the excess. Its state belongs to this process, whatever the store. Without HTTP, use it
// through [Limiter.Acquire]. It cannot be combined with Ban, MaxWait or All.
func Adaptive() Policy { return Policy{def: &definition{adaptive: true}} }

// Priority sets the priority of the requests under an Adaptive policy.
func (p Policy) Priority(priority Priority) Policy {
	switch {
	case p.def == nil:
		return p
	case !p.def.adaptive:
		return p.misused(fmt.Errorf("policy %q has no priority setting; that belongs to an adaptive policy", p))
	case priority < Low || priority > High:
		return p.misused(fmt.Errorf("the priority is %d; use core.Low, core.Normal or core.High", priority))
	}
	d := p.def.clone()
	d.priority = priority
	return d.compile()
}

// IsAdaptive tells whether the policy was made by [Adaptive].
func (p Policy) IsAdaptive() bool { return p.def != nil && p.def.adaptive }
