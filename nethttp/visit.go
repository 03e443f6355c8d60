package nethttp

import (
	"context"
	"fmt"
	"iter"
	"net/http"
	"sync"
	"time"

	"github.com/ratelimit/ratelimit/core"
)

// UnknownStatus is what an adapter reports when it cannot tell how a request ended. It always counts.
const UnknownStatus = 0

// A Visit is an admitted request that the guard must see out: it holds a slot, its cost may change, or
// its handler may ask for the Decision. Only the author of an adapter needs it.
type Visit struct {
	guard   *Guard
	request *http.Request
	ticket  *core.Ticket
	// counting is the rules that want the status.
	counting  []int
	postponed bool
	finished  sync.Once

	ctx visitContext
}

// A visitContext is the handler's way back to its Visit.
type visitContext struct {
	context.Context
	visit    *Visit
	decision core.Decision
	decided  bool
}

type visitKey struct{}

func (c *visitContext) Value(key any) any {
	if key == (visitKey{}) {
		return c
	}
	return c.Context.Value(key)
}

// visit returns nil if the guard has nothing more to do with the request. v is nil if it was skipped.
func (g *Guard) visit(r *http.Request, claims []core.Claim, v *core.Verdict) *Visit {
	if !g.costs && (v == nil || (v.Ticket == nil && !g.decision)) {
		return nil
	}
	visit := &Visit{guard: g, request: r}
	visit.ctx = visitContext{Context: r.Context(), visit: visit}
	if v != nil {
		visit.ticket, visit.ctx.decision, visit.ctx.decided = v.Ticket, v.Decision, g.decision && v.Rule >= 0
	}
	for i := range claims {
		if claims[i].Provisional {
			visit.counting = append(visit.counting, claims[i].Rule)
		}
	}
	return visit
}

// Serve calls handle, which runs the handler on the request that it is given and returns the status.
// Then it frees slots and settles costs, also if handle panics.
func (v *Visit) Serve(handle func(*http.Request) (status int)) {
	status := UnknownStatus
	defer func() {
		if !v.postponed {
			v.finish(status)
		}
	}()
	r := v.request
	if v.guard.costs || v.guard.decision {
		r = r.WithContext(&v.ctx)
	}
	status = handle(r)
}

// Postpone is for a handle function whose framework will choose the status only after it returns. The
// adapter passes that status to the returned function; if it has not within a second, the request counts.
func (v *Visit) Postpone() (finish func(status int)) {
	if len(v.counting) == 0 {
		return func(int) {}
	}
	v.postponed = true
	timer := time.AfterFunc(time.Second, func() { v.finish(UnknownStatus) })
	return func(status int) {
		timer.Stop()
		v.finish(status)
	}
}

func (v *Visit) finish(status int) {
	v.finished.Do(func() {
		defer func() { // deferred, since Counts is the user's and may panic
			if err := v.ticket.Close(v.ctx.Context); err != nil {
				v.guard.logError("a request could not be settled", -1, err)
			}
		}()
		for _, rule := range v.counting {
			if status != UnknownStatus && !v.guard.rules[rule].Counts(status) {
				_ = v.ticket.SetCost(rule, 0) // the ticket is open and the cost is valid
			}
		}
	})
}

// visits yields the request's visits, from the guard nearest the handler outwards.
func visits(ctx context.Context) iter.Seq[*visitContext] {
	return func(yield func(*visitContext) bool) {
		for {
			c, ok := ctx.Value(visitKey{}).(*visitContext)
			if !ok || !yield(c) {
				return
			}
			ctx = c.Context
		}
	}
}

// DecisionFrom returns the Decision that admitted a request, from its context. Of several guards with
// [WithDecision], it is the one with least remaining. It returns false if none of them limited the request.
func DecisionFrom(ctx context.Context) (d core.Decision, ok bool) {
	for c := range visits(ctx) {
		if c.decided && (!ok || c.decision.Remaining < d.Remaining) {
			d, ok = c.decision, true
		}
	}
	return d, ok
}

// SetCost states the true cost of a request, from its context, under a rule that has a Cost function.
// When the handler returns, the difference is refunded or charged; a charge may put the key in debt.
// If the rule did not apply to the request, nothing happens.
func SetCost(ctx context.Context, rule string, cost int) error {
	for c := range visits(ctx) {
		g := c.visit.guard
		if i := g.ruleIndex(rule); i >= 0 && g.rules[i].Cost != nil {
			return c.visit.ticket.SetCost(i, cost)
		}
	}
	return fmt.Errorf("ratelimit: no guard of this request has a rule %q with a Cost function", rule)
}
