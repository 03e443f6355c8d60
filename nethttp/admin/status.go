package admin

import (
	"cmp"
	"math"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/core/backend"
	"github.com/ratelimit/ratelimit/nethttp/internal/guard"
)

// The page and the JSON are both made from the types in this file. None of them has a key that may be a secret.

const listedClients = 10

type status struct {
	Replica   string           `json:"replica"`
	Time      time.Time        `json:"time"`
	Guards    []guardStatus    `json:"guards"`
	Overrides []overrideStatus `json:"overrides"`
}

type guardStatus struct {
	Name string `json:"name"`
	// ConfigError is why the latest rules are not in force.
	ConfigError string       `json:"config_error,omitempty"`
	Store       storeStatus  `json:"store"`
	Rules       []ruleStatus `json:"rules"`
}

type storeStatus struct {
	Shared            bool  `json:"shared"`
	Degraded          bool  `json:"degraded"`
	OverridesOutdated bool  `json:"overrides_outdated"`
	Errors            int64 `json:"errors"`
	Keys              int   `json:"keys"`
	Bytes             int   `json:"bytes"`
	Evicted           int64 `json:"evicted"`
}

type ruleStatus struct {
	Name string `json:"name"`
	// Policy is empty under PolicyFor.
	Policy string   `json:"policy,omitempty"`
	Key    []string `json:"key"`
	Match  string   `json:"match,omitempty"`
	DryRun bool     `json:"dry_run"`
	// OwnPolicies is the number of clients that the rule file gives a policy of their own.
	OwnPolicies int             `json:"clients_with_own_policy,omitempty"`
	Adaptive    *adaptiveStatus `json:"adaptive,omitempty"`

	PerSecond   perSecond       `json:"per_second"`
	StepSeconds float64         `json:"step_seconds"`
	Steps       []guard.Traffic `json:"steps"`
	MostRefused []refusedStatus `json:"most_refused"`
}

type adaptiveStatus struct {
	// Limit is 0 while there is no overload.
	Limit    int `json:"limit"`
	InFlight int `json:"in_flight"`
}

// perSecond is the mean of about the last minute.
type perSecond struct {
	Admitted float64 `json:"admitted"`
	Refused  float64 `json:"refused"`
	Shed     float64 `json:"shed"`
	Failed   float64 `json:"failed"`
}

type refusedStatus struct {
	Client   string    `json:"client,omitempty"`
	Label    string    `json:"label"`
	Refusals int64     `json:"refusals"`
	Last     time.Time `json:"last"`
}

type overrideStatus struct {
	Override string    `json:"override"`
	Guard    string    `json:"guard"`
	Rule     string    `json:"rule"`
	Client   string    `json:"client,omitempty"`
	Label    string    `json:"label"`
	Policy   string    `json:"policy"`
	Reason   string    `json:"reason"`
	Ends     time.Time `json:"ends"`
	// Ignored is set in a look-up, if the override does not apply.
	Ignored string `json:"ignored,omitempty"`
}

type clientStatus struct {
	Client string `json:"client"`
	Guard  string `json:"guard"`
	Rule   string `json:"rule"`
	Label  string `json:"label"`
	// Policy is the client's own, if that is known.
	Policy   string          `json:"policy,omitempty"`
	LastSeen bool            `json:"policy_is_from_last_refusal,omitempty"`
	Override *overrideStatus `json:"override,omitempty"`
	Counts   []countStatus   `json:"counts"`
	dryRun   bool
}

type countStatus struct {
	// Policy has the client's count. Without Limit, its size may be another plan's.
	Policy    string    `json:"policy"`
	Used      int       `json:"used"`
	Limit     *int      `json:"limit,omitempty"`
	Remaining *int      `json:"remaining,omitempty"`
	Banned    bool      `json:"banned"`
	Degraded  bool      `json:"degraded"`
	FullAt    time.Time `json:"full_at"`
	// RetryAfter is in seconds. It is 0 if a request would pass, or if that is not known.
	RetryAfter float64 `json:"retry_after,omitempty"`
}

func (h *handler) status() status {
	replica, _ := os.Hostname() // the page does without it
	s := status{Replica: replica, Time: time.Now().UTC(), Overrides: []overrideStatus{}}
	for _, g := range h.guards {
		s.Guards = append(s.Guards, h.describeGuard(g))
	}
	seen := make(map[*backend.Overrides]bool) // guards with the same store and name have one list
	for _, g := range h.guards {
		if list := g.Rules().Overrides(); !seen[list] {
			seen[list] = true
			for _, o := range list.All() {
				s.Overrides = append(s.Overrides, h.describeOverride(h.ownerOf(o, g), o))
			}
		}
	}
	slices.SortFunc(s.Overrides, func(a, b overrideStatus) int {
		return cmp.Or(b.Ends.Compare(a.Ends), strings.Compare(a.Override, b.Override))
	})
	return s
}

// ownerOf returns a guard that shares g's overrides and has the rule of this one, or else g.
func (h *handler) ownerOf(o *backend.Override, g namedGuard) namedGuard {
	for _, other := range h.guards {
		if a, b := g.Monitor(), other.Monitor(); a.Store() == b.Store() && a.Name() == b.Name() && other.Rules().HasRule(o.Rule) {
			return other
		}
	}
	return g
}

func (h *handler) describeGuard(g namedGuard) guardStatus {
	monitor, rules := g.Monitor(), g.Rules()
	_, inMemory := monitor.Store().(*core.Memory)
	outdated, stats := rules.Overrides().Outdated(), monitor.Store().Stats()
	s := guardStatus{Name: g.name, Store: storeStatus{
		Shared: !inMemory, Degraded: stats.Degraded, OverridesOutdated: outdated,
		Errors: stats.Errors, Keys: stats.Keys, Bytes: stats.Bytes, Evicted: stats.Evicted,
	}}
	if err := monitor.ConfigError(); err != nil {
		s.ConfigError = err.Error()
	}
	limits := monitor.AdaptiveLimits()
	for _, rule := range rules.Status(listedClients) {
		s.Rules = append(s.Rules, h.describeRule(&rule, limits))
	}
	return s
}

func (h *handler) describeRule(rule *guard.RuleStatus, limits []core.AdaptiveLimit) ruleStatus {
	s := ruleStatus{
		Name: rule.Name, Policy: rule.Policy.String(), Key: []string{}, Match: rule.Match, DryRun: rule.DryRun, OwnPolicies: len(rule.Overrides),
		PerSecond: lastMinute(rule), StepSeconds: guard.Step.Seconds(), Steps: rule.Traffic[:], MostRefused: []refusedStatus{},
	}
	if s.Match == "" && rule.When != nil {
		s.Match = "some requests"
	}
	for _, field := range rule.Fields {
		s.Key = append(s.Key, field.Name)
	}
	if i := slices.IndexFunc(limits, func(l core.AdaptiveLimit) bool { return l.Rule == rule.Name }); i >= 0 {
		s.Adaptive = &adaptiveStatus{limits[i].Limit, limits[i].InFlight}
	}
	for _, c := range rule.Refused {
		s.MostRefused = append(s.MostRefused, refusedStatus{h.clients.add(rule.Name, c.Client), c.Label, c.Refusals, c.Last.UTC()})
	}
	return s
}

func lastMinute(rule *guard.RuleStatus) (rate perSecond) {
	for _, step := range rule.Traffic[guard.Steps-1-time.Minute/guard.Step:] {
		rate.Admitted += float64(step.Admitted)
		rate.Refused += float64(step.Refused)
		rate.Shed += float64(step.Shed)
		rate.Failed += float64(step.Failed)
	}
	seconds := max(min(rule.Elapsed, time.Minute+rule.Elapsed%guard.Step), time.Second).Seconds()
	mean := func(sum float64) float64 { return math.Round(sum/seconds*100) / 100 }
	return perSecond{mean(rate.Admitted), mean(rate.Refused), mean(rate.Shed), mean(rate.Failed)}
}

// overrideID is the same on every replica. It is sent only in the body of a POST.
func overrideID(o *backend.Override) string { return base64URL.EncodeToString(o.Key[:8]) }

func (h *handler) describeOverride(g namedGuard, o *backend.Override) overrideStatus {
	label, client := h.clients.describe(o)
	return overrideStatus{
		Override: overrideID(o), Guard: g.name, Rule: o.Rule, Client: client, Label: label, Policy: o.Policy, Reason: o.Reason, Ends: o.End.UTC(),
	}
}

func (h *handler) describeClient(g namedGuard, in input, client guard.Client, report guard.Report) *clientStatus {
	s := &clientStatus{
		Client: h.clients.add(in.Rule, client), Guard: g.name, Rule: in.Rule, Label: client.Label,
		Policy: report.Own.String(), LastSeen: report.LastSeen, Counts: []countStatus{}, dryRun: report.DryRun,
	}
	if report.Override != nil {
		if s.Override = new(h.describeOverride(g, report.Override)); report.Ignored != nil {
			s.Override.Ignored = report.Ignored.Error()
		}
	}
	for i, use := range slices.Concat(report.Known, report.Found) {
		count := countStatus{Policy: use.Policy.String(), Used: use.Used, Banned: use.Banned, Degraded: use.Degraded, FullAt: use.ResetAt().UTC()}
		if i < len(report.Known) {
			count.Limit, count.Remaining = &use.Limit, &use.Remaining
		}
		if count.Limit != nil || use.Banned {
			count.RetryAfter = use.RetryAfter.Seconds()
		}
		s.Counts = append(s.Counts, count)
	}
	return s
}

// Suggestion returns the policy that the client has, for the operator to edit. It is empty if that is not known.
func (s *clientStatus) Suggestion() string {
	if len(s.Counts) > 0 && s.Counts[0].Limit != nil {
		return s.Counts[0].Policy
	}
	return s.Policy
}
