package core_test

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/ratelimit/ratelimit/core"
)

func group(t *testing.T, rules []string) *core.Group {
	t.Helper()
	g, err := core.NewGroup(rules)
	if err != nil {
		t.Fatal(err)
	}
	return g
}

func TestACostThatIsLeftOutIsOne(t *testing.T) {
	g, once := group(t, []string{"a"}), core.FixedWindow(1, time.Hour)
	for i, c := range []struct{ free, want bool }{{true, true}, {false, true}, {false, false}, {true, true}} {
		if v, err := g.Admit(t.Context(), core.Claim{Policy: once, Free: c.free}); v.Allowed != c.want || err != nil {
			t.Errorf("claim %d: got %+v, %v", i, v, err)
		}
	}
}

func TestTwoClaimsOnOneRuleAreAnError(t *testing.T) {
	g, p := group(t, []string{"a", "b"}), core.FixedWindow(3, time.Hour)
	v, err := g.Admit(t.Context(), core.Claim{Policy: p}, core.Claim{Rule: 1, Policy: p}, core.Claim{Policy: p, Key: "other"})
	mentions(t, err, `two claims are on rule "a"`)
	if d, _ := g.Peek(t.Context(), core.Claim{Policy: p}); v.Allowed || d.Used != 0 {
		t.Errorf("got %+v, and then %+v", v, d)
	}
}

func TestADecisionHasALimitedSize(t *testing.T) {
	names, claims := make([]string, core.MaxPolicies+1), make([]core.Claim, 11)
	for i := range names {
		names[i] = strconv.Itoa(i)
	}
	_, err := core.NewGroup(names)
	mentions(t, err, "the most is 1000")

	hundred := slices.Repeat([]core.Policy{core.FixedWindow(1, time.Hour)}, 100)
	mentions(t, core.All(append(hundred, hundred[0])...).Err(), "the most is 100")
	for i := range claims {
		claims[i] = core.Claim{Rule: i, Policy: core.All(hundred...)}
	}
	g := group(t, names[:11])
	_, err = g.Admit(t.Context(), claims...)
	mentions(t, err, "more than 1000 policies")
	if v, err := g.Admit(t.Context(), claims[:10]...); !v.Allowed {
		t.Errorf("at the limit: got %+v, %v", v, err)
	}
}

func TestAVerdictHasEachRulesDecision(t *testing.T) {
	g := group(t, []string{"calls", "tokens", "dry", "open"})
	claims := []core.Claim{
		{Policy: core.FixedWindow(1, time.Hour)},
		{Rule: 1, Policy: core.FixedWindow(100, time.Hour), Cost: 30},
		{Rule: 2, Policy: core.FixedWindow(5, time.Hour), DryRun: true},
		{Rule: 3, Policy: core.Unlimited()},
	}
	for _, want := range []string{"0:true:1 1:true:30 2:true:1 ", "0:false:1 1:true:30 2:true:1 "} {
		v, _ := g.Admit(t.Context(), claims...)
		got := ""
		for d := range v.Rules() {
			got += fmt.Sprintf("%d:%v:%d ", d.Rule, d.Allowed, d.Used)
		}
		if tokens := v.Among(func(rule int) bool { return rule == 1 }); got != want || v.Rule != 0 || tokens.Remaining != 70 {
			t.Errorf("got %q and %+v, want %q", got, v, want)
		}
	}
}

func TestOtherRulesKeepTheCountsOfTheirNames(t *testing.T) {
	first, p := group(t, []string{"a", "b"}), core.FixedWindow(5, time.Hour)
	_, _ = first.Admit(t.Context(), core.Claim{Rule: 1, Policy: p, Cost: 3})
	second, err := first.WithRules([]string{"b", "c"})
	if err != nil {
		t.Fatal(err)
	}
	for rule, want := range []int{3, 0} {
		if d, _ := second.Peek(t.Context(), core.Claim{Rule: rule, Policy: p}); d.Used != want {
			t.Errorf("rule %d: got %+v", rule, d)
		}
	}
}

func TestAnObserverGetsTheContextButPrintsNoneOfIt(t *testing.T) {
	type tokenKey struct{}
	var got core.Event
	lim := limiter(t, core.FixedWindow(1, time.Hour), core.WithObserver(func(e core.Event) { got = e }))
	_, _ = lim.Allow(context.WithValue(t.Context(), tokenKey{}, "secret"), "k")
	if text := fmt.Sprintf("%+v", got); got.Context().Value(tokenKey{}) != "secret" || strings.Contains(text, "secret") {
		t.Errorf("got %s", text)
	}
}

func TestAnObserversPanicLeaksNoPermit(t *testing.T) {
	lim := limiter(t, core.Concurrency(1), core.WithObserver(func(core.Event) { panic("observer") }))
	func() {
		defer func() { _ = recover() }()
		_, _, _ = lim.Acquire(t.Context(), "k")
	}()
	if d, _ := lim.Peek(t.Context(), "k"); d.Used != 0 {
		t.Errorf("got %+v", d)
	}
}
