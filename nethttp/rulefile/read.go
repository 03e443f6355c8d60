package rulefile

import (
	"cmp"
	"context"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/keyfuncs"
	"github.com/ratelimit/ratelimit/nethttp/internal/guard"
)

// A file is the content of a valid rule file.
type file struct {
	rules    []*rule
	settings guard.Settings
}

// A rule is a guard's rule, with what is needed to compare it with others.
type rule struct {
	guard.Rule
	line     int
	keyNames []string
	patterns patterns
	cost     int
	// queues and size describe the rule's policy and its overrides: whether any has a queue, and the largest Len.
	queues bool
	size   int
}

func (f *file) guardRules() []guard.Rule {
	rules := make([]guard.Rule, len(f.rules))
	for i, r := range f.rules {
		rules[i] = r.Rule
	}
	return rules
}

// A reader reads one file, and goes on after an error so that it finds all of them.
type reader struct {
	problems
	keys     Keys
	ip       keyfuncs.Key
	policies map[string]core.Policy // by their text, since many overrides have the same
	patterns int                    // how many have been read
}

func readFile(name string, data []byte, keys Keys) (*file, error) {
	r := &reader{keys: keys, policies: make(map[string]core.Policy)}
	f := new(file)
	if top := r.document(data); top != nil {
		r.file(f, top)
	}
	return f, r.err(name)
}

func (r *reader) file(f *file, top *yaml.Node) {
	fields := r.fields(top, "the file", "proxies", "skip", "rules")
	if fields == nil {
		return
	}
	r.ip = r.proxies(fields["proxies"])
	f.settings.Address = r.ip
	if skips := r.patternList(listOrEmpty(fields["skip"]), "skip"); skips != nil {
		f.settings.Skips = append(f.settings.Skips, skips.matches)
	}

	list := listOrEmpty(fields["rules"])
	if len(list) == 0 {
		r.errorf(top, `there are no rules; write "rules:" and at least one rule, with "limit: unlimited" if nothing is to be limited`)
	}
	size := 0
	for _, n := range list {
		next := r.rule(n)
		if size += max(next.size, 1); size > core.MaxPolicies {
			r.errorf(n, "from here on there are more than %d rules and policies; use fewer", core.MaxPolicies)
			return
		}
		for _, earlier := range f.rules {
			r.checkPair(earlier, next)
		}
		f.rules = append(f.rules, next)
	}
}

func (r *reader) checkPair(earlier, next *rule) {
	if next.Name == earlier.Name && next.Name != "" {
		r.errorAt(next.line, "the rule on line %d is also named %q; give each its own name", earlier.line, next.Name)
	}
	if earlier.queues && next.queues && !earlier.DryRun && !next.DryRun && earlier.patterns.overlaps(next.patterns) {
		r.errorAt(next.line, "this rule and the one on line %d both have a queue, and one request can match both; "+
			"keep one leaky-bucket or queue, or let them match different paths", earlier.line)
	}
}

func (r *reader) rule(n *yaml.Node) *rule {
	rule := &rule{line: n.Line}
	fields := r.fields(n, "a rule", "name", "match", "key", "limit", "overrides", "counts", "cost", "dry-run", "header-suffix")
	for _, required := range []string{"name", "key", "limit"} {
		if fields != nil && fields[required] == nil {
			r.errorf(n, "the rule has no %s; add one like %q", required, examples[required])
		}
	}
	if n := fields["name"]; n != nil {
		rule.Name, _ = r.text(n, "name")
	}
	if n := fields["match"]; n != nil {
		rule.patterns = r.patternList(r.nonEmpty(n, "match"), "match")
		rule.When, rule.Match = rule.patterns.matches, rule.patterns.String()
	}
	var parts []keyfuncs.Key
	if n := fields["key"]; n != nil {
		parts = r.key(rule, n)
	}
	if n := fields["cost"]; n != nil {
		rule.cost = r.positive(n, "cost")
		rule.Cost = func(*http.Request) int { return rule.cost }
	}
	if n := fields["limit"]; n != nil {
		rule.Policy = r.policy(rule, n, "limit")
	}
	if n := fields["overrides"]; n != nil && !isNull(n) {
		r.overrides(rule, parts, n)
	}
	if n := fields["counts"]; n != nil {
		rule.Counts = r.statuses(n)
	}
	if n := fields["dry-run"]; n != nil {
		rule.DryRun = r.boolean(n, "dry-run")
	}
	if n := fields["header-suffix"]; n != nil {
		rule.HeaderSuffix = r.token(n, "header-suffix")
	}
	return rule
}

// policy reads a policy of the rule, whose cost is already known. A list is an All.
func (r *reader) policy(rule *rule, n *yaml.Node, field string) core.Policy {
	var parts []core.Policy
	valid := true
	for _, item := range r.nonEmpty(n, field) {
		parts = append(parts, r.parsePolicy(item, field))
		valid = valid && !parts[len(parts)-1].IsZero()
	}
	if !valid || parts == nil {
		return core.Policy{}
	}
	policy := parts[0]
	if len(parts) > 1 {
		policy = core.All(parts...)
	}
	if err := policy.Err(); err != nil {
		r.errorf(n, "%s", oneLine(err))
	} else if rule.cost > 1 && policy.Len() > 0 && rule.cost > capacity(policy) {
		r.errorf(n, "%q can never admit the rule's cost of %d; raise the limit, or lower the cost to %d", policy, rule.cost, capacity(policy))
	}
	rule.queues, rule.size = rule.queues || policy.Queues(), max(rule.size, policy.Len())
	return policy
}

// parsePolicy returns the zero Policy after an error.
func (r *reader) parsePolicy(n *yaml.Node, field string) core.Policy {
	text, ok := r.text(n, field)
	policy, known := r.policies[text]
	if !ok || known || r.full() {
		return policy
	}
	policy, err := core.Parse(text)
	if err != nil {
		r.errorf(n, "%s", oneLine(err))
		return core.Policy{}
	}
	r.policies[text] = policy
	return policy
}

func oneLine(err error) string {
	return strings.ReplaceAll(strings.TrimPrefix(err.Error(), "ratelimit: "), "\n", "; ")
}

// capacity returns the highest cost that a valid policy with counts can admit.
func capacity(policy core.Policy) int {
	group, _ := core.NewGroup([]string{core.DefaultRule})                // its arguments are valid
	d, _ := group.Peek(context.Background(), core.Claim{Policy: policy}) // a memory store does not fail
	return d.Remaining
}

var statusRange = regexp.MustCompile(`^([1-5]\d\d)(?: ?- ?([1-5]\d\d))?$|^([1-5])[xX]{2}$`)

// statuses reads a list such as [401, 500-503, 4xx].
func (r *reader) statuses(n *yaml.Node) func(status int) bool {
	var ranges [][2]int
	for _, item := range r.nonEmpty(n, "counts") {
		text, ok := r.text(item, "counts")
		if from, to := parseStatusRange(text); from > 0 && from <= to {
			ranges = append(ranges, [2]int{from, to})
		} else if ok {
			r.errorf(item, "%.40q is not a status or a range of them; write a list like [401, 500-503, 4xx]", text)
		}
	}
	return func(status int) bool {
		return slices.ContainsFunc(ranges, func(r [2]int) bool { return r[0] <= status && status <= r[1] })
	}
}

// parseStatusRange returns zeros if the text is not valid.
func parseStatusRange(text string) (from, to int) {
	match := statusRange.FindStringSubmatch(text)
	if match == nil {
		return 0, 0
	}
	if class, err := strconv.Atoi(match[3]); err == nil {
		return class * 100, class*100 + 99
	}
	from, _ = strconv.Atoi(match[1])
	to, _ = strconv.Atoi(cmp.Or(match[2], match[1]))
	return from, to
}
