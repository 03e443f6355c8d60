// Package admin is the operator's page. It shows who is being limited and why, and lets them in or keeps
// them out.
//
//	mux.Handle("/limits/", http.StripPrefix("/limits", admin.Handler(isOperator, guard)))
//
// The page has one URL, no scripts and no outside assets. With "Accept: application/json" or
// "?format=json", it answers in JSON. docs/operating.md lists the requests.
package admin

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"

	"github.com/ratelimit/ratelimit/nethttp"
	"github.com/ratelimit/ratelimit/nethttp/internal/guard"
)

type handler struct {
	isOperator  func(*http.Request) bool
	guards      []namedGuard
	clients     *clientTable
	crossOrigin http.CrossOriginProtection
}

type namedGuard struct {
	*guard.Guard
	name string
}

// Handler returns the page of the guards, for any path. It answers 403 unless isOperator returns true,
// and panics if that or a guard is nil. Each change is logged to its guard's logger.
//
// From this call on, the guards keep their recent rates and their most refused clients.
func Handler(isOperator func(*http.Request) bool, guards ...*nethttp.Guard) http.Handler {
	if isOperator == nil {
		panic("ratelimit: admin.Handler needs a function that tells whether a request is an operator's; the page can block and exempt any client")
	}
	if len(guards) == 0 || slices.Contains(guards, nil) {
		panic("ratelimit: admin.Handler needs one guard or more, and none may be nil; nethttp.Single makes the guard of a single limit")
	}
	h := &handler{isOperator: isOperator, clients: newClientTable()}
	for _, g := range guards {
		h.add((*guard.Guard)(g))
	}
	return h
}

// add gives a guard the name from its WithStore, or "guard", with a number if another has that name.
func (h *handler) add(g *guard.Guard) {
	if slices.ContainsFunc(h.guards, func(other namedGuard) bool { return other.Guard == g }) {
		return
	}
	g.Record()
	stem := g.Monitor().Name()
	if stem == "" {
		stem = "guard"
	}
	name := stem
	for n := 2; slices.ContainsFunc(h.guards, func(other namedGuard) bool { return other.name == name }); n++ {
		name = stem + "-" + strconv.Itoa(n)
	}
	h.guards = append(h.guards, namedGuard{g, name})
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Cache-Control", "no-store")
	header.Set("Content-Security-Policy", contentPolicy)
	header.Set("Referrer-Policy", "same-origin")
	header.Set("X-Content-Type-Options", "nosniff")

	if !h.isOperator(r) {
		http.Error(w, "This page is for operators.", http.StatusForbidden)
		return
	}
	if err := h.crossOrigin.Check(r); err != nil {
		http.Error(w, "Changes from another site are refused.", http.StatusForbidden)
		return
	}
	in, err := readInput(w, r)
	var out output
	if err == nil {
		out, err = h.perform(r, in)
	}
	if statusOf(err) == http.StatusMethodNotAllowed {
		header.Set("Allow", "GET, HEAD, POST")
	}
	if wantsJSON(r) {
		h.writeJSON(w, out, err)
	} else {
		h.writePage(w, r, in, out, err)
	}
}

// guardOf returns the guard that the input names or, if it names none, the only one that can be meant.
func (h *handler) guardOf(in input) (namedGuard, error) {
	found := slices.DeleteFunc(slices.Clone(h.guards), func(g namedGuard) bool {
		if in.Guard != "" {
			return g.name != in.Guard
		}
		return len(h.guards) > 1 && !g.Rules().HasRule(in.Rule)
	})
	switch {
	case len(found) == 1:
		return found[0], nil
	case len(found) > 1:
		return namedGuard{}, fmt.Errorf("several guards have a rule %q; name one in the field guard, such as %q", in.Rule, found[0].name)
	case in.Guard != "":
		return namedGuard{}, fmt.Errorf("there is no guard %q", in.Guard)
	case in.Rule == "":
		return namedGuard{}, errors.New("the field rule is missing; give the name of a rule")
	}
	return namedGuard{}, fmt.Errorf("no guard has a rule %q", in.Rule)
}
