package redisstore

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ratelimit/ratelimit/core/backend"
	"github.com/ratelimit/ratelimit/core/redisstore/internal/local"
	"github.com/ratelimit/ratelimit/core/redisstore/internal/script"
)

const (
	// keysPerRound is how many keys are paid for at once. Decisions wait behind at most that many.
	keysPerRound  = 256
	payRetryPause = 250 * time.Millisecond
	// longestRecovery bounds how long a node that answers again stays unused while it is paid.
	longestRecovery = 500 * time.Millisecond
	// keepPaid is for how long after the last payment a request that was admitted locally can be refunded.
	keepPaid = 10 * time.Minute
)

// A payer sends the fallback's ledger to Redis in the background.
type payer struct {
	scheduled atomic.Bool

	mu     sync.Mutex // held while it pays
	forget *time.Timer
}

// payIfUp schedules payment, unless the node's breaker is open. Closing the breaker schedules it too.
func (s *Store) payIfUp(n *node, pause time.Duration) {
	if n.queue.Outage() == nil {
		s.payAfter(pause)
	}
}

func (s *Store) payAfter(pause time.Duration) {
	p := &s.payer
	if !p.scheduled.CompareAndSwap(false, true) {
		return
	}
	time.AfterFunc(pause, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.scheduled.Store(false)
		denied := make(deniedStems)
		for names := range slices.Chunk(s.fallback.Owing(), keysPerRound) {
			_ = s.pay(names, denied, func(n *node) bool { return n.queue.Outage() == nil }) // it schedules its own retries
		}
		if p.forget == nil {
			p.forget = time.AfterFunc(keepPaid, s.fallback.ForgetPaid)
		}
		p.forget.Reset(keepPaid)
	})
}

// payBeforeRecovery pays a node whose breaker is still open. Callers are still admitted locally meanwhile,
// so a second pass follows the first.
func (s *Store) payBeforeRecovery(n *node) error {
	deadline, denied := time.Now().Add(longestRecovery), make(deniedStems)
	for range 2 {
		for names := range slices.Chunk(s.fallback.Owing(), keysPerRound) {
			if err := s.pay(names, denied, func(other *node) bool { return other == n }); err != nil || time.Now().After(deadline) {
				return err
			}
		}
	}
	return nil
}

// deniedStems is the rules whose keys the ACL has refused in one pass over the ledger. Their other keys wait
// for the next pass, so that a wrong ACL does not make the store flood Redis.
type deniedStems map[string]bool

// pay sends what those keys owe, if their node is wanted. It returns an error if a node did not answer.
func (s *Store) pay(names []string, denied deniedStems, wanted func(*node) bool) (err error) {
	type submitted struct {
		local.Payment
		node  *node
		call  *script.Call
		batch *batch
	}
	var all []submitted
	var payments []local.Payment
	for _, name := range names {
		n := s.nodeOf(name)
		if !wanted(n) || denied[stemOf(name)] {
			continue
		}
		payments = s.fallback.TakePayments(payments[:0], name)
		for _, p := range payments {
			call := &script.Call{Op: backend.Settle, Items: []script.Item{p.Item()}}
			all = append(all, submitted{p, n, call, n.submit(call)})
		}
	}
	for _, p := range all {
		a := p.node.await(p.call, p.batch)
		if a.running != nil {
			err = a.err
		} else if isKeyDenied(a.err) {
			denied[stemOf(p.call.Items[0].Name)] = true
		}
		a.whenOver(func(outcome local.Outcome) {
			if s.fallback.Resolve(p.Payment, outcome, p.call.Items[0].ChargeReceipt()) {
				s.payIfUp(p.node, payRetryPause)
			}
		})
	}
	return err
}
