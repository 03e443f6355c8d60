package core

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"
)

// maxPolicyText bounds the work that Parse does.
const maxPolicyText = 1024

// Parse reads a policy from text, in any case and spacing:
//
//	100/minute                  also "100 per min", "100/60s", nginx's "100r/m" and ulule's "100-M"
//	token-bucket 10/s burst=50  an algorithm, and its settings
//	10/s; calendar 10000/month  several, as with All
//	unlimited
//	no-access
//
// The algorithms are sliding-window (the default), sliding-log, fixed-window, token-bucket,
// leaky-bucket, calendar and concurrency. The settings are slices, burst, queue, warm-up, max-wait, ban,
// aligned (with a zone, or alone for UTC) and a calendar's zone (UTC by default).
func Parse(text string) (Policy, error) {
	if len(text) > maxPolicyText {
		return Policy{}, fmt.Errorf("ratelimit: a policy is at most %d bytes, and this one is %d", maxPolicyText, len(text))
	}
	p, err := parse(strings.Join(strings.Fields(strings.Map(plainRune, text)), " "))
	if err != nil {
		return Policy{}, fmt.Errorf("ratelimit: cannot read %q: %w", text, err)
	}
	return p, nil
}

// plainRune undoes what editors and input methods do to typed text.
func plainRune(r rune) rune {
	switch {
	case r == '\n' || r == '\r':
		return ';'
	case r >= '！' && r <= '～':
		return r - '！' + '!'
	case r == '−' || unicode.Is(unicode.Dash, r):
		return '-'
	case unicode.Is(unicode.Cf, r):
		return -1
	}
	return r
}

func pattern(expr string) *regexp.Regexp { return regexp.MustCompile(`(?i)^(?:` + expr + `)`) }

const (
	gap      = `[-_ ]?`
	assigns  = ` ?(?:[=:]|of\b)? ?`
	requests = `(?:requests?|reqs?|r|calls?|hits?|times?|tokens?)`
)

var (
	unlimitedText = pattern(`[; ]*(?:unlimited|no` + gap + `limits?)[; ]*$`)
	noAccessText  = pattern(`[; ]*no` + gap + `access[; ]*$`)
	phraseEnd     = pattern(`[,+&]|and\b`)
	filler        = pattern(`[ :()]|with\b`)
	algorithmName = pattern(`(fixed(?:` + gap + `window)?|sliding(?:` + gap + `window)?` + gap + `log|sliding(?:` + gap + `window)?|` +
		`token` + gap + `bucket|leaky(?:` + gap + `bucket)?|calendar|concurren(?:cy|t))\b[ :=(]*`)
	rateText = pattern(`(` + countExpr + `) ?(?:(?:` + requests + ` ?)?(?:/|-|(?:per|every|each|in|an?) ) ?(` + periodExpr + `)|` +
		`[rq]p([smhd])\b|(` + requests + `\b)?)`)
	countSetting    = pattern(`(slices|burst|queue)` + assigns + `(` + strings.Replace(countExpr, " ", "", 1) + `)`) // "burst=50 100/s" is two numbers
	durationSetting = pattern(`(warm` + gap + `up|max` + gap + `wait|ban)` + assigns + `(` + durationExpr + `|[\d.]+)`)
	zoneSetting     = pattern(`(aligned|(?:time` + gap + `)?zone|tz)\b(?: ?[=:] ?([\w/+:-]+)| ([a-z]+/[\w/+-]+|(?:utc|gmt)[\d+:-]*|local))?`)
)

var settingNames = strings.NewReplacer("-", "", "_", "", " ", "", "aligned", "zone", "tz", "zone", "time", "")

// A clause is the text of one algorithm: its name, its rate and its settings, in any order.
type clause struct {
	algorithm     algorithm
	count, period string
	settings      []setting
}

type setting struct{ name, value string }

func parse(text string) (Policy, error) {
	switch {
	case unlimitedText.MatchString(text):
		return Unlimited(), nil
	case noAccessText.MatchString(text):
		return NoAccess(), nil
	}
	var clauses []clause
	for sentence := range strings.SplitSeq(text, ";") {
		phrases, err := split(sentence)
		if err == nil {
			clauses, err = gather(clauses, phrases)
		}
		if err != nil {
			return Policy{}, err
		}
	}
	var policies []Policy
	for _, c := range clauses {
		p, err := c.policy()
		if err != nil {
			return Policy{}, err
		}
		policies = append(policies, p)
	}
	if len(policies) == 0 {
		return Policy{}, errors.New(`it is empty; write a rate such as "100/minute", or "unlimited"`)
	}
	all := All(policies...)
	return all, all.Err()
}

// split reads the phrases of a sentence: the parts between its commas.
func split(text string) (phrases []clause, err error) {
	var match []string
	next := func(re *regexp.Regexp) bool {
		if match = re.FindStringSubmatch(text); match != nil {
			text = text[len(match[0]):]
		}
		return match != nil
	}
	for phrases = make([]clause, 1); text != "" && err == nil; {
		switch c := &phrases[len(phrases)-1]; {
		case next(filler):
		case next(phraseEnd):
			phrases = append(phrases, clause{})
		case next(countSetting), next(durationSetting), next(zoneSetting):
			err = c.add(clause{settings: []setting{{settingNames.Replace(strings.ToLower(match[1])), cmp.Or(match[2:]...)}}})
		case next(algorithmName):
			err = c.add(clause{algorithm: algorithmNamed(match[1])})
		case next(rateText):
			err = c.add(clause{count: match[1], period: cmp.Or(match[2], match[3])})
		default:
			err = fmt.Errorf(`%q is not a rate, an algorithm or a setting; write it like "100/minute" or "token-bucket 10/s burst=50"`, text)
		}
	}
	return phrases, err
}

// gather adds a sentence's phrases to the clauses. A phrase with no rate belongs to the rate before it,
// or else to the first; a sentence of settings alone goes on from the last.
func gather(clauses, phrases []clause) ([]clause, error) {
	begins := slices.ContainsFunc(phrases, func(c clause) bool { return c.count != "" || c.algorithm != "" })
	for _, phrase := range phrases {
		if phrase.count == "" && phrase.algorithm == "" && phrase.settings == nil {
			continue
		}
		if begins || clauses == nil || (phrase.count != "" && clauses[len(clauses)-1].count != "") {
			clauses, begins = append(clauses, clause{}), false
		}
		if err := clauses[len(clauses)-1].add(phrase); err != nil {
			return nil, err
		}
	}
	return clauses, nil
}

func (c *clause) add(more clause) error {
	if (c.count != "" && more.count != "") || (c.algorithm != "" && more.algorithm != "") {
		return errors.New("two rates or algorithms run together; put a semicolon between policies")
	}
	c.algorithm, c.count, c.period = cmp.Or(c.algorithm, more.algorithm), c.count+more.count, c.period+more.period
	for _, s := range more.settings {
		switch i := slices.IndexFunc(c.settings, func(earlier setting) bool { return earlier.name == s.name }); {
		case i < 0:
			c.settings = append(c.settings, s)
		case c.settings[i].value == "" || s.value == "": // "aligned", and its zone apart
			c.settings[i].value += s.value
		default:
			return fmt.Errorf("%s is given twice", s.name)
		}
	}
	return nil
}

func algorithmNamed(name string) algorithm {
	name = strings.ToLower(name)
	if strings.HasSuffix(name, "log") {
		return slidingLog
	}
	for _, a := range []algorithm{fixedWindow, tokenBucket, leakyBucket, calendar, concurrency} {
		if name[:3] == string(a[:3]) {
			return a
		}
	}
	return slidingWindow
}

func (c *clause) policy() (Policy, error) {
	p, err := c.untuned()
	if err != nil {
		return p, err
	}
	for _, s := range c.settings {
		if p, err = s.apply(p, c.algorithm); err != nil {
			return p, fmt.Errorf("%s: %w", s.name, err)
		}
	}
	return p, nil
}

func (c *clause) untuned() (Policy, error) {
	if c.count == "" {
		return Policy{}, errors.New(`it has no rate, such as "100/minute"`)
	}
	n, err := parseCount(c.count)
	switch {
	case err != nil:
		return Policy{}, err
	case c.algorithm == concurrency && c.period != "":
		return Policy{}, fmt.Errorf(`concurrency has no period; write "concurrency %d"`, n)
	case c.algorithm == concurrency:
		return Concurrency(n), nil
	case c.period == "":
		return Policy{}, fmt.Errorf(`%d has no period; write it like "%[1]d/minute"`, n)
	case c.algorithm == calendar:
		unit, err := parseCalendarUnit(c.period)
		return Calendar(n, unit, time.UTC), err
	}
	per, err := parseDuration(c.period)
	return policyOf(rated(cmp.Or(c.algorithm, slidingWindow), n, per)), err
}

func (s setting) apply(p Policy, a algorithm) (Policy, error) {
	switch s.name {
	case "slices":
		return applyParsed(p.Slices, parseCount, s.value)
	case "burst":
		return applyParsed(p.Burst, parseCount, s.value)
	case "queue":
		return applyParsed(p.Queue, parseCount, s.value)
	case "warmup":
		return applyParsed(p.WarmUp, parseDuration, s.value)
	case "maxwait":
		return applyParsed(p.MaxWait, parseDuration, s.value)
	case "ban":
		return applyParsed(p.Ban, parseDuration, s.value)
	}
	s.value = cmp.Or(s.value, "UTC")
	if a == calendar {
		return applyParsed(func(zone *time.Location) Policy { return p.edit(func(s *spec) { s.zone = zone }) }, parseZone, s.value)
	}
	return applyParsed(p.Aligned, parseZone, s.value)
}

func applyParsed[T any](set func(T) Policy, parse func(string) (T, error), text string) (Policy, error) {
	value, err := parse(text)
	return set(value), err
}
