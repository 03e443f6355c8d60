package redisstore

import (
	"context"
	"errors"
	"net"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/ratelimit/ratelimit/core/redisstore/internal/script"
)

// maxRounds bounds the round trips of one batch: it may need a script loaded, and the time corrected.
const maxRounds = 4

var errUncached = errors.New("the server has lost the script")

// notRun is the error of a call that changed nothing, and may pass if it is tried again.
type notRun struct{ error }

// A sender is the state of one sending goroutine, or of a caller who does without one.
type sender struct {
	client  redis.UniversalClient
	encoder script.Encoder
	runs    []run
}

// A run is the calls that share one script.
type run struct {
	calls []*script.Call
	cmd   onceOnly
	// loads is the script, if the command carries its text.
	loads *script.Source
}

// onceOnly is a command that go-redis does not send again. Left to itself it would, after a lost reply,
// and charge the batch up to four times.
type onceOnly struct{ *redis.IntSliceCmd }

func (onceOnly) NoRetry() bool { return true }

// send answers each of the batch's calls. It returns an error if Redis failed any of them or ran none.
func (s *sender) send(l *lane, b *batch) error {
	t := &l.store.topology
	t.loadMap(b, b.calls[0].Items[0].Name)
	bySlot := t.bySlot.Load()
	runs := s.group(b.calls, bySlot || (t.ring != nil && l.node == ""))

	var failure, passing error
	answered := false
	for round := 1; len(runs) > 0; round++ {
		s.execute(b, l, runs, round > 1)
		again := runs[:0]
		for _, r := range runs {
			err := r.read(l)
			curable := errors.Is(err, errUncached) || errors.Is(err, script.ErrWrongTime)
			switch {
			case err == nil:
				answered = true
			case redis.HasErrorPrefix(err, "CROSSSLOT") && !bySlot:
				t.bySlot.Store(true)
				answered, err = true, errCrossSlot
			case curable && round < maxRounds && b.Err() == nil:
				again = append(again, r)
				continue
			case curable || surelyNotRun(err):
				err = notRun{err}
				passing = err
			default:
				failure = err
			}
			for _, c := range r.calls {
				c.Err = err
			}
		}
		runs = again
	}
	if failure == nil && !answered {
		return passing
	}
	return failure
}

// group divides the calls into runs, which last until the next batch.
func (s *sender) group(calls []*script.Call, byTag bool) []run {
	s.runs = s.runs[:0]
	if !byTag || len(calls) == 1 {
		s.runs = append(s.runs, run{calls: calls})
		return s.runs
	}
	places := make(map[string]int, len(calls))
	for i, c := range calls {
		tag := tagOf(c.Items[0].Name)
		if at, ok := places[tag]; ok {
			s.runs[at].calls = append(s.runs[at].calls, c)
		} else {
			places[tag], s.runs = len(s.runs), append(s.runs, run{calls: calls[i : i+1 : i+1]})
		}
	}
	return s.runs
}

// execute sends the runs in one round trip, and leaves each one's outcome in its command.
func (s *sender) execute(ctx context.Context, l *lane, runs []run, retrying bool) {
	store := l.store
	settings := script.Settings{Now: store.now().UnixMicro() + l.skew.Load(), CallersClock: store.clock != nil, Lease: store.lease.Microseconds()}
	var loaded []*script.Source
	for i := range runs {
		r := &runs[i]
		source, args := s.encoder.Encode(r.calls, settings)
		args[0], args[1], r.loads = "evalsha", &source.SHA, nil
		// Waiting to be asked for the text would take a second round trip, which a slow link has no time for.
		if _, cached := l.cached.Load(source); (!cached || retrying) && !slices.Contains(loaded, source) {
			args[0], args[1], r.loads = "eval", &source.Text, source
			loaded = append(loaded, source)
		}
		r.cmd = onceOnly{redis.NewIntSliceCmd(ctx, args...)}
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

func (r *run) read(l *lane) error {
	reply, err := r.cmd.Result()
	if err != nil {
		if redis.HasErrorPrefix(err, "NOSCRIPT") {
			l.cached.Clear()
			return errUncached
		}
		return err
	}
	if r.loads != nil {
		l.cached.Store(r.loads, nil)
	}
	store := l.store
	now, replaced, err := script.Decode(r.calls, reply)
	if errors.Is(err, script.ErrWrongTime) && store.clock == nil {
		l.skew.Store(now - time.Now().UnixMicro())
	}
	if replaced > 0 {
		store.corruptWarning.Do(func() {
			store.log().Warn("ratelimit: keys in Redis held something other than counts, and were started afresh", "keys", replaced)
		})
	}
	return err
}

// surelyNotRun tells whether a command failed before it could change anything, for a reason that may pass.
func surelyNotRun(err error) bool {
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return op.Op == "dial"
	}
	_, moved := redis.IsMovedError(err)
	_, asked := redis.IsAskError(err)
	return moved || asked || errors.Is(err, redis.ErrPoolTimeout) || redis.IsLoadingError(err) || redis.IsReadOnlyError(err) ||
		redis.IsClusterDownError(err) || redis.IsTryAgainError(err) || redis.IsMasterDownError(err) ||
		redis.IsMaxClientsError(err) || redis.HasErrorPrefix(err, "NOREPLICAS") || redis.HasErrorPrefix(err, "BUSY ")
}
