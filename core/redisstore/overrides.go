package redisstore

import (
	"context"
	"crypto/rand"
	_ "embed"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/time/rate"

	"github.com/ratelimit/ratelimit/core/backend"
)

//go:embed overrides.lua
var overridesText string

var overridesScript = redis.NewScript(overridesText)

// These must agree with the script.
const (
	versionLength = 16
	noVersion     = "none"
)

// Overrides implements [backend.Store]. It does not call Redis.
func (s *Store) Overrides(name string) *backend.Overrides {
	return s.overrides.Get(name, func() *backend.Overrides {
		stem := s.prefix + formatVersion + url.QueryEscape(name) + ":{overrides}:"
		server := &overrideServer{store: s, keys: []string{stem + "list", stem + "ends", stem + "changes"}, errorLog: rate.Sometimes{Interval: time.Minute}}
		return backend.NewSharedOverrides(s.clock, server, s.timeout)
	})
}

// An overrideServer is the [backend.OverrideServer] of one limiter name.
type overrideServer struct {
	store    *Store
	keys     []string
	errorLog rate.Sometimes
	// home is the node that last had the list.
	home *node
}

func (o *overrideServer) Down() bool { return o.store.nodeOf(o.keys[0]).queue.Outage() != nil }

func (o *overrideServer) Exchange(ctx context.Context, version string, change *backend.Override, d time.Duration) (backend.OverrideUpdate, error) {
	s := o.store
	args := []any{version, ""}
	if s.clock != nil {
		args[1] = s.clock().UnixMilli()
	}
	if change != nil {
		args = append(args, fieldOf(change), rand.Text()[:versionLength], valueOf(change), d.Milliseconds(), backend.MaxOverrides)
	}
	at := s.nodeOf(o.keys[0])
	reply, err := o.run(ctx, version == "", args)
	if err != nil {
		if ctx.Err() == nil {
			o.report(err)
		}
		return backend.OverrideUpdate{}, err
	}
	update, err := decodeUpdate(reply)
	if s.ring != nil && o.home != nil && at != o.home && update.Version == noVersion {
		// The Ring has dropped the shard that has the list. That is an outage, and lifts no block.
		return backend.OverrideUpdate{Version: version, Now: update.Now}, err
	}
	o.home = at
	return update, err
}

// run stops waiting after a time. By default the client itself reads on after its context has ended.
func (o *overrideServer) run(ctx context.Context, first bool, args []any) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, o.store.timeout+connectAllowance)
	defer cancel()
	call := overridesScript.Run
	if first { // Redis may not have the script, and asking would take a second round trip
		call = overridesScript.Eval
	}
	answer := make(chan *redis.Cmd, 1)
	go func() { answer <- call(ctx, o.store.client, o.keys, args...) }()
	select {
	case cmd := <-answer:
		return cmd.StringSlice()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// report logs only what Redis has refused. Decisions report an outage.
func (o *overrideServer) report(err error) {
	o.store.errors.Add(1)
	if _, refused := errors.AsType[redis.Error](err); refused {
		o.errorLog.Do(func() {
			o.store.log().Warn("ratelimit: Redis refused a call for the overrides, so this replica keeps those that it has", "key", o.keys[0], "error", err)
		})
	}
}

// storedOverride is the JSON in a value of the list. The time of its end and a space come before it.
type storedOverride struct {
	Policy string `json:"policy"`
	Label  string `json:"label,omitempty"`
	Reason string `json:"reason,omitempty"`
}

func fieldOf(o *backend.Override) string {
	return url.QueryEscape(o.Rule) + ":" + base64.RawURLEncoding.EncodeToString(o.Key[:])
}

func valueOf(o *backend.Override) []byte {
	if o.Policy == "" {
		return []byte{}
	}
	value, _ := json.Marshal(storedOverride{o.Policy, o.Label, o.Reason}) // strings cannot fail
	return value
}

func decodeUpdate(reply []string) (update backend.OverrideUpdate, err error) {
	if len(reply) < 3 || len(reply)%2 == 0 {
		return update, fmt.Errorf("the reply for the overrides has %d items", len(reply))
	} else if reply[2] == "full" {
		return update, backend.ErrTooManyOverrides
	}
	now, err := strconv.ParseInt(reply[0], 10, 64)
	update = backend.OverrideUpdate{Now: time.UnixMilli(now), Version: reply[1], Complete: reply[2] == "complete"}
	for pair := range slices.Chunk(reply[3:], 2) {
		if change := decodeOverride(pair[0], pair[1]); change != nil {
			update.Changes = append(update.Changes, change)
		}
	}
	return update, err
}

// decodeOverride returns nil for a field that is not valid. A value that is empty or not valid is a removal.
func decodeOverride(field, value string) *backend.Override {
	escaped, encoded, _ := strings.Cut(field, ":")
	rule, ruleErr := url.QueryUnescape(escaped)
	hash, hashErr := base64.RawURLEncoding.DecodeString(encoded)
	if ruleErr != nil || hashErr != nil || len(hash) != len(backend.KeyHash{}) {
		return nil
	}
	o := &backend.Override{Rule: rule, Key: backend.KeyHash(hash)}
	digits, text, _ := strings.Cut(value, " ")
	var stored storedOverride
	if end, err := strconv.ParseInt(digits, 10, 64); err == nil && json.Unmarshal([]byte(text), &stored) == nil {
		o.Policy, o.Label, o.Reason, o.End = stored.Policy, stored.Label, stored.Reason, time.UnixMilli(end)
	}
	return o
}
