// Package rulefile makes a Guard from a YAML or JSON file, and follows changes to the file.
//
//	proxies: [10.0.0.0/8]
//	skip: [/healthz, /static/]
//	rules:
//	  - name: everyone
//	    key: ip
//	    limit: 100/minute
//	  - name: login
//	    match: POST /login
//	    key: [ip, route]
//	    limit: sliding-log 5/15m ban=1h
//	    counts: [401]
//
// docs/rule-file.md describes every field.
package rulefile

import (
	"context"
	"fmt"
	"path/filepath"

	"github.com/ratelimit/ratelimit/keyfuncs"
	"github.com/ratelimit/ratelimit/nethttp"
	"github.com/ratelimit/ratelimit/nethttp/internal/guard"
)

// Keys names the app's own keys, so that a file can use them beside the built-in ones. It may be nil.
type Keys map[string]keyfuncs.Key

// Watch returns a Guard with the rules in the file at path, or an error that names everything that is
// wrong in the file.
//
// Until ctx ends, a change to the file takes effect within 2 s, all at once. Rules that keep their names
// keep their counts and bans. If the file becomes invalid, empty or missing, the last good rules stay in
// force, and the log and the metrics say so. To change the file, write a new one and rename it.
func Watch(ctx context.Context, path string, keys Keys, options ...nethttp.Option) (*nethttp.Guard, error) {
	w, err := newWatcher(path, keys, options)
	if err != nil {
		return nil, err
	}
	go w.run(ctx)
	return (*nethttp.Guard)(w.guard), nil
}

// Check returns the error that [Watch] would return for the file, and starts nothing. Call it from a
// test, so that a bad file is never deployed.
func Check(path string, keys Keys) error {
	_, err := newWatcher(path, keys, nil)
	return err
}

func newWatcher(path string, keys Keys, options []nethttp.Option) (*watcher, error) {
	w := &watcher{name: path}
	var err error
	if w.keys, err = keys.byFoldedName(); err != nil {
		return nil, fmt.Errorf("ratelimit: %w", err)
	}
	// The program may change its directory later. Links are not resolved, since they may be swapped.
	if w.path, err = filepath.Abs(path); err != nil {
		return nil, fmt.Errorf("ratelimit: %w", err)
	}
	w.handled = takeSnapshot(w.path)
	if w.inForce, err = w.read(w.handled); err != nil {
		return nil, err
	}
	if w.guard, err = guard.New(w.inForce.guardRules(), w.inForce.settings, options...); err != nil {
		return nil, err
	}
	return w, nil
}
