package rulefile

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/ratelimit/ratelimit/nethttp/internal/guard"
)

// pollInterval is the time between reads. Reading by path follows renames and swapped links, and works
// on file systems that send no events.
const pollInterval = 500 * time.Millisecond

// A snapshot is the result of one read of the file.
type snapshot struct {
	data []byte
	err  error
}

func takeSnapshot(path string) (s snapshot) {
	// Opening a pipe could block for ever.
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return snapshot{err: fmt.Errorf("%s is not a regular file", path)}
	}
	f, err := os.Open(path)
	if err != nil {
		return snapshot{err: err}
	}
	defer f.Close()
	s.data, s.err = io.ReadAll(io.LimitReader(f, maxBytes+1))
	return s
}

func (s snapshot) equal(other snapshot) bool {
	return bytes.Equal(s.data, other.data) && fmt.Sprint(s.err) == fmt.Sprint(other.err)
}

// A watcher keeps a guard's rules the same as a file's.
type watcher struct {
	// name is the path as the user gave it, for messages.
	name, path string
	keys       Keys
	guard      *guard.Guard

	inForce *file
	// handled is the last snapshot that was put in force or reported as bad.
	handled snapshot
}

func (w *watcher) run(ctx context.Context) {
	previous := w.handled
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pollInterval): // a ticker could fire twice in quick succession after a pause
		}
		// Half of a file can be valid, so a change counts only when two reads agree.
		present := takeSnapshot(w.path)
		if present.equal(previous) && !present.equal(w.handled) {
			w.handled = present
			w.apply(present)
		}
		previous = present
	}
}

func (w *watcher) read(s snapshot) (*file, error) {
	if s.err != nil {
		return nil, fmt.Errorf("ratelimit: cannot read the rule file: %w", s.err)
	}
	return readFile(w.name, s.data, w.keys)
}

func (w *watcher) apply(s snapshot) {
	log := w.guard.Logger().With("file", w.name)
	next, err := w.read(s)
	if err == nil {
		err = w.guard.Replace(next.guardRules(), next.settings)
	}
	if w.guard.Monitor().SetConfigError(err); err != nil {
		log.Error("ratelimit: the rule file cannot be used, so the last good rules stay in force", "error", err)
		return
	}
	log.Info("ratelimit: the rule file was reloaded", "rules", len(next.rules))
	for rule, cause := range newCounts(w.inForce, next) {
		log.Warn("ratelimit: a rule starts new counts, so earlier use and bans no longer apply", "rule", rule, "cause", cause)
	}
	w.inForce = next
}
