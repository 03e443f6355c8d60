package admin

import (
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/core/redisstore"
	"github.com/ratelimit/ratelimit/internal/redistest"
	"github.com/ratelimit/ratelimit/nethttp"
)

func TestLookUpResetAndOverride(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, one(core.FixedWindow(2, time.Hour).Ban(24*time.Hour), user))
		r.expect("acme", 200, 200, 429)
		count := r.act("action=lookup&value=+acme+").Counts[0]
		equal(t, "banned at 2 of 2 for a day", count.Banned && count.Used == 2 && *count.Limit == 2 && count.RetryAfter == 86400, true)

		blocked := r.act("action=block&value=acme&for=2+days&reason=abuse")
		equal(t, "the use of a blocked client", blocked.Counts[0].Used, 2)
		equal(t, "the end", time.Until(blocked.Override.Ends), 48*time.Hour)
		equal(t, "banned after a reset", r.act("action=reset&value=acme").Counts[0].Banned, false)
		r.expect("acme", 403)
		r.act("action=clear&override=" + r.status().Overrides[0].Override)
		r.expect("acme", 200, 200)

		r.call(200, "POST", "/", `{"action":"override","rule":"only","values":["acme"],"policy":"fixed-window 3/hour","for":"30m"}`, "Content-Type", "application/json")
		r.expect("acme", 200, 429)
		r.act("action=exempt&value=acme&for=1h")
		r.expect("acme", 200, 200)

		equal(t, "lines in the log", strings.Count(r.log.String(), "an operator made a change"), 5)
		r.contains(r.log.String(), "action=block guard=guard rule=only peer=192.0.2.1:1234 client=ac… policy=no-access for=48h0m0s reason=abuse")
	})
}

func TestAClientWhosePlanIsNotKnown(t *testing.T) {
	monthly := func(n, day int) core.Policy { return core.Calendar(n, core.Month, time.UTC).StartDay(day) }
	plans := map[string]core.Policy{"acme": monthly(5, 17), "globex": monthly(1, 17).Ban(time.Hour), "initech": monthly(1, 3)}
	rules := []nethttp.Rule{{Name: "only", Key: user, PolicyFor: func(r *http.Request) (core.Policy, error) { return plans[r.Header.Get("X-Key")], nil }}}
	store := nethttp.WithStore(core.NewMemory(), "api")
	r, other := newRig(t, rules, store), newRig(t, rules, store)
	r.expect("initech", 200)
	r.expect("acme", 200, 200, 200)
	r.expect("globex", 200)
	other.expect("globex", 429)

	acme := r.act("action=lookup&value=acme")
	equal(t, "acme has used 3 of a limit that is not known", len(acme.Counts) == 1 && acme.Counts[0].Used == 3 && acme.Counts[0].Limit == nil, true)
	r.contains(r.html("/?rule=only&client="+acme.Client), "by plan", `name="policy" value=""`) // the size may be another plan's
	equal(t, "the policy of a listed client", other.act("action=lookup&value=globex").Policy, plans["globex"].String())
	r.act("action=reset&value=globex")
	r.expect("globex", 200)

	r.contains(r.call(400, "POST", "/?format=json", "rule=only&action=override&value=acme&for=1h&policy=calendar+9/month+zone=UTC+start-day=3").Body.String(), "another count")
	topUp := r.act("action=override&value=acme&for=1h&policy=calendar+9/month+zone=UTC+start-day=17")
	equal(t, "left after the top-up", *topUp.Counts[0].Remaining, 6)
	equal(t, "use while exempt", r.act("action=exempt&value=acme&for=1h").Counts[0].Used, 3)

	// The other guard has never seen a policy that starts on day 3.
	other.call(400, "POST", "/", "rule=only&action=reset&value=initech")
	other.act("action=reset&value=initech&under=calendar+1/month+zone=UTC+start-day=3")
	r.expect("initech", 200)
}

func TestErrorsNameTheirCause(t *testing.T) {
	r := newRig(t, one(oneAnHour, user))
	r.page = Handler(anyone, r.guard, nethttp.Single(oneAnHour, user), nethttp.Single(oneAnHour, user))
	for form, want := range map[string]string{
		"rule=only&value=acme":                                      "the field action must be",
		"action=ban&rule=only&value=acme":                           "the field action must be",
		"action=lookup&value=acme":                                  "the field rule is missing",
		"action=lookup&rule=other&value=acme":                       "no guard has a rule",
		"action=lookup&rule=default&value=acme":                     "name one in the field guard",
		"action=lookup&guard=other&rule=only&value=acme":            "there is no guard",
		"action=lookup&guard=guard-3&rule=only&value=acme":          "the guard has no rule",
		"action=lookup&rule=only":                                   "takes 1 values",
		"action=lookup&rule=only&value=":                            "an empty key",
		"action=block&rule=only&value=acme":                         "as in 30m, 4h or 7d",
		"action=block&rule=only&value=acme&for=4":                   "as in 30m, 4h or 7d",
		"action=block&rule=only&value=acme&for=400d":                "from 1s to 366 days",
		"action=override&rule=only&value=acme&for=1h&policy=5/hour": "another count",
		"action=clear&rule=only&override=AAAA":                      "no such override",
		"action=lookup&rule=only&value=" + strings.Repeat("a", 1e5): "too large",
	} {
		r.contains(r.call(400, "POST", "/?format=json", form).Body.String(), want)
		r.contains(r.call(400, "POST", "/", form).Body.String(), want, "</html>")
	}
	r.call(404, "GET", "/?rule=only&client=id.unknown", "")
	equal(t, "the log", r.log.String(), "")
}

func TestThePageDuringAnOutage(t *testing.T) {
	server := redistest.Start(t)
	store := redisstore.New(server.Client(), redisstore.WithTimeout(time.Second), redisstore.WithLogger(slog.New(slog.DiscardHandler)))
	r := newRig(t, one(core.FixedWindow(5, time.Hour), user), nethttp.WithStore(store, "api"))
	r.expect("acme", 200)
	r.act("action=block&value=globex&for=1h")
	r.contains(r.html("/"), "shared store healthy")

	server.Kill()
	time.Sleep(2 * time.Second)
	r.expect("acme", 200, 200, 200)
	r.expect("globex", 403)
	r.contains(r.html("/?rule=only&client="+r.act("action=lookup&value=acme").Client), "shared store out of reach", "overrides may be out of date", "estimate", "blocked")
	r.call(503, "POST", "/", "rule=only&action=block&value=acme&for=1h")
	r.contains(r.log.String(), "may not have been made")
}

func TestABlockUnderADryRunIsNotSaidToWork(t *testing.T) {
	r := newRig(t, []nethttp.Rule{{Name: "only", Key: user, Policy: oneAnHour, DryRun: true}})
	const form, warning = "rule=only&action=block&value=acme&for=1h", "is a dry run, so it refuses nobody"
	r.contains(r.call(200, "POST", "/?format=json", form).Body.String(), warning)
	r.contains(r.html("/"+r.call(303, "POST", "/", form).Header().Get("Location")), warning)
	r.expect("acme", 200)
}

func TestATopUpAfterThePlanOfAListedClientHasChanged(t *testing.T) {
	plan := core.Calendar(1, core.Month, time.UTC).StartDay(17)
	r := newRig(t, []nethttp.Rule{{Name: "only", Key: user, PolicyFor: func(*http.Request) (core.Policy, error) { return plan, nil }}})
	r.expect("acme", 200, 429)
	plan = core.Calendar(2, core.Month, time.UTC).StartDay(3)
	r.expect("acme", 200, 200)

	r.contains(r.html("/?rule=only&client="+r.rule().MostRefused[0].Client), `name="under"`)
	r.act("action=override&value=acme&for=1h&policy=calendar+3/month+start-day=3&under=calendar+2/month+start-day=3")
	r.expect("acme", 200, 429)
}
