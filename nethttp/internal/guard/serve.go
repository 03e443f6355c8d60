package guard

import (
	"net/http"
	"sync"
	"time"
)

// UnknownStatus is adapter.UnknownStatus.
const UnknownStatus = 0

// NeedsServe tells whether the handler of an admitted request must run through Serve.
func (res *Result) NeedsServe() bool { return res.verdict.Ticket != nil || res.changesRequest() }

func (res *Result) changesRequest() bool {
	return res.set.changesRequest || (res.routeIsHidden && res.set.hasRouteKey)
}

// NeedsStatus tells whether a rule counts the request by its status.
func (res *Result) NeedsStatus() bool {
	return res.counted && res.verdict.Ticket != nil
}

// Serve runs the handler, and then frees permits and settles costs, also if it panics.
func (res *Result) Serve(handle func(*http.Request) (status int)) {
	r, status := res.request, UnknownStatus
	if res.changesRequest() {
		r = &res.admission.Request
	}
	defer func() {
		if res.changesRequest() {
			res.admission.CopyBack()
		}
		if res.adaptive && res.refusedLater(status) {
			res.MarkRefused()
		}
		if !res.postponed {
			res.finish(status)
		}
	}()
	status = handle(r)
}

// refusedLater tells whether another limiter, behind this guard, answered in place of the handler. A 503
// alone does not tell: http.TimeoutHandler sends it for the slow requests that Adaptive most needs to see.
func (res *Result) refusedLater(status int) bool {
	return status == http.StatusTooManyRequests || res.header[retryAfterHeader] != nil
}

// MarkRefused keeps an Adaptive policy from learning from this request.
func (res *Result) MarkRefused() { res.verdict.Ticket.MarkRefused() }

// Postpone leaves the end of the request to the returned function, or to a timer if that is not called.
func (res *Result) Postpone() (finish func(status int)) {
	if !res.NeedsStatus() {
		return func(int) {}
	}
	res.postponed = true
	later := *res // a copy, so that other requests keep their Result on the stack
	var once sync.Once
	finishOnce := func(status int) { once.Do(func() { later.finish(status) }) }
	timer := time.AfterFunc(time.Second, func() { finishOnce(UnknownStatus) })
	return func(status int) {
		timer.Stop()
		finishOnce(status)
	}
}

func (res *Result) finish(status int) {
	ticket := res.verdict.Ticket
	if ticket == nil {
		return
	}
	defer func() { // deferred, since Counts is the user's function and may panic
		if err := ticket.Close(res.request.Context()); err != nil {
			res.set.logError("a request could not be settled", -1, err)
		}
	}()
	if status == UnknownStatus || !res.counted {
		return
	}
	for d := range res.verdict.Rules() {
		if counts := res.set.rules[d.Rule].Counts; counts != nil && !counts(status) {
			_ = ticket.SetCost(d.Rule, 0) // the ticket is open and the cost is valid
		}
	}
}
