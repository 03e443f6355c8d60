package redisstore

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/ratelimit/ratelimit/core/redisstore/internal/dispatch"
	"github.com/ratelimit/ratelimit/core/redisstore/internal/script"
)

// maxRoundTrips bounds the round trips of one batch. It may need a script loaded, and the time corrected.
const maxRoundTrips = 4

// A sender is the state of one goroutine that sends batches.
type sender struct {
	node    *node
	client  redis.UniversalClient
	encoder script.Encoder
	runs    []run
}

// A run is the calls that share one script.
type run struct {
	calls []*script.Call
	cmd   noRetry
	// loads is the script, if the command carries its text.
	loads *script.Source
}

// noRetry is a command that go-redis does not send again. Otherwise it would after a lost reply, and the
// batch would be charged up to four times.
type noRetry struct{ *redis.IntSliceCmd }

func (noRetry) NoRetry() bool { return true }

// NewSender implements [dispatch.Server].
func (n *node) NewSender() func(*batch) error { return (&sender{node: n, client: n.store.client}).send }

// send gives each call of the batch its results or an error.
func (s *sender) send(b *batch) error {
	n, first := s.node, b.Calls[0]
	ctx := context.Background()
	if len(b.Calls) == 1 && first.Context != nil && first.Context != ctx {
		ctx = context.WithoutCancel(first.Context) // for the client's hooks
	}
	n.lastKey.Store(new(first.Items[0].Name)) // a copy, so that it does not keep the call alive
	n.store.loadSlotMap(ctx, first.Items[0].Name)

	if err := n.refreshLayout(b); err != nil && kindOf(err) != keyDenied {
		setErr(b.Calls, notSent{err})
	} else {
		s.runAll(ctx, b, s.group(b.Calls))
	}
	return n.healthOf(b)
}

func setErr(calls []*script.Call, err error) {
	for _, c := range calls {
		c.Err = err
	}
}

// healthOf returns what the calls' errors say of the node, for its queue.
func (n *node) healthOf(b *batch) error {
	var failure, last error
	answered := false
	for _, c := range b.Calls {
		if answered = answered || c.Err == nil; c.Err == nil || errors.Is(c.Err, last) {
			continue
		}
		switch last = c.Err; kindOf(last) {
		case replyLost, nodeFailed:
			failure = last
		case commandRefused:
			// If only one algorithm needs the command, the breaker would open, and its probe would close it again.
			if b.Heard() && n.decideProbe(c.Items[0].Name) == nil {
				n.Failed(last)
				answered = true
			} else {
				failure = last
			}
		case badCall, keyDenied:
			n.Failed(last)
			answered = true
			if n.layout.get() == oneServer { // the error may say that it no longer is
				n.layout.expire()
			}
		case slotBusy:
			answered = answered || !errors.Is(last, errSharded)
		case nodeBusy:
		}
	}
	if failure == nil && !answered {
		return dispatch.ErrTryAgain
	}
	return failure
}

// group divides the calls into runs, which are valid until the next batch. Unless the node is one server, a
// run has calls with the same first key, since that is what a proxy goes by.
func (s *sender) group(calls []*script.Call) []run {
	s.runs = s.runs[:0]
	if s.node.layout.get() == oneServer || (len(calls) == 1 && !mixesTags(calls[0])) {
		s.runs = append(s.runs, run{calls: calls})
		return s.runs
	}
	indexes := make(map[string]int, len(calls))
	for i, c := range calls {
		if mixesTags(c) {
			c.Err = errSharded
		} else if at, ok := indexes[c.Items[0].Name]; ok {
			s.runs[at].calls = append(s.runs[at].calls, c)
		} else {
			indexes[c.Items[0].Name], s.runs = len(s.runs), append(s.runs, run{calls: calls[i : i+1 : i+1]})
		}
	}
	return s.runs
}

// runAll sends the runs, and sends again those that did nothing for a reason that it can remove.
func (s *sender) runAll(ctx context.Context, b *batch, runs []run) {
	for trips := 1; len(runs) > 0; trips++ {
		sent := s.node.store.view.Mark()
		s.execute(ctx, runs, trips > 1)
		var again []run
		for _, r := range runs {
			err := s.node.read(&r)
			setErr(r.calls, err)
			switch {
			case err == nil:
				s.node.store.view.Record(r.calls, sent)
			case isScriptMissing(err), errors.Is(err, script.ErrWrongTime):
				again = append(again, r)
			case isKeyDenied(err) && len(r.calls) > 1: // the other calls' keys may be allowed
				for calls := range slices.Chunk(r.calls, 1) {
					again = append(again, run{calls: calls})
				}
			}
		}
		if len(again) == 0 || trips == maxRoundTrips || !b.Heard() {
			return
		}
		runs = again
	}
}

// execute sends the runs in one round trip, and leaves the outcome of each in its command.
func (s *sender) execute(ctx context.Context, runs []run, withText bool) {
	n, store := s.node, s.node.store
	settings := script.Settings{
		Now:          store.localClock.Time().UnixMicro() + n.clockSkew.Load(),
		CallersClock: store.clock != nil,
		Lease:        store.lease.Microseconds(),
	}
	var loading []*script.Source
	for i := range runs {
		r := &runs[i]
		source, args := s.encoder.Encode(r.calls, settings)
		args[0], args[1], r.loads = "evalsha", source.SHA, nil
		// Waiting for Redis to ask for the text would take a second round trip. Behind a proxy, each
		// run may go to another shard, so each of those that are sent again carries the text.
		if _, loaded := n.loaded.Load(source); withText || (!loaded && !slices.Contains(loading, source)) {
			args[0], args[1], r.loads = "eval", source.Text, source
			loading = append(loading, source)
		}
		r.cmd = noRetry{redis.NewIntSliceCmd(ctx, args...)}
	}
	if len(runs) == 1 {
		runs[0].cmd.SetErr(s.client.Process(ctx, runs[0].cmd))
		return
	}
	pipeline := s.client.Pipeline()
	for _, r := range runs {
		_ = pipeline.Process(ctx, r.cmd) // only queues it
	}
	if _, err := pipeline.Exec(ctx); err != nil {
		for _, r := range runs {
			if r.cmd.Err() == nil && len(r.cmd.Val()) == 0 {
				r.cmd.SetErr(err)
			}
		}
	}
}

// read decodes the reply of a run.
func (n *node) read(r *run) error {
	reply, err := r.cmd.Result()
	if err != nil {
		if isScriptMissing(err) {
			n.loaded.Clear()
		}
		return err
	}
	if r.loads != nil {
		n.loaded.Store(r.loads, nil)
	}
	now, replaced, err := script.Decode(r.calls, reply)
	if errors.Is(err, script.ErrWrongTime) && n.store.clock == nil {
		n.clockSkew.Store(now - time.Now().UnixMicro())
	}
	if replaced > 0 {
		n.invalidKeyLog.Do(func() {
			go n.log(slog.LevelWarn, "keys in Redis held something other than counts, and now count from zero", slog.Int64("keys", replaced))
		})
	}
	return err
}
