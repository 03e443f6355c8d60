package core

import (
	"errors"
	"fmt"
	"strings"
)

// maxPolicyText limits the work that Parse does.
const maxPolicyText = 1024

// Parse reads a policy from text, in any case and spacing:
//
//	100/minute                  also "100 per min", "100/60s", nginx's "100r/m" and ulule's "100-M"
//	token-bucket 10/s burst=50  an algorithm, and its settings
//	10/s; calendar 10000/month  several, as with All
//	adaptive priority=high      the priority is low, normal (the default) or high
//	unlimited
//	no-access
//
// The algorithms are sliding-window (the default), sliding-log, fixed-window, token-bucket,
// leaky-bucket, calendar and concurrency. The settings are slices, burst, queue, warm-up, max-wait, ban,
// aligned (with a zone, or alone for UTC) and a calendar's zone (UTC by default) and start-day.
//
// Text that can be read in two ways is an error. The whole grammar is in docs/limits-as-text.md.
func Parse(text string) (Policy, error) {
	if len(text) > maxPolicyText {
		return Policy{}, fmt.Errorf("ratelimit: a policy is at most %d bytes, and this one is %d", maxPolicyText, len(text))
	}
	normal := normalize(text)
	p, err := parse(normal)
	if err == nil {
		return p, nil
	}
	if fixable, ok := errors.AsType[*textError](err); ok {
		return Policy{}, fmt.Errorf("ratelimit: cannot read %q: %w; write %s", text, err, fixable.advice(normal))
	}
	return Policy{}, fmt.Errorf("ratelimit: cannot read %q: %w", text, err)
}

const punctuation = `[;:,. "'()]*`

// alone matches a text that has nothing but expr and punctuation.
func alone(expr string) string { return punctuation + `(?:` + expr + `)` + punctuation + `$` }

var (
	unlimitedText = pattern(alone(`unlimited|no` + gap + `limits?`))
	noAccessText  = pattern(alone(`no` + gap + `access`))
	adaptiveText  = pattern(alone(`adaptive(?:` + punctuation + `(?:with )?priority` + assigns + `(\w+))?`))
	// Other software gives these words one meaning or the other, so they get advice and are not read.
	likeUnlimited = pattern(alone(`-1|inf|infinite|infinity|∞|allow|allowed|exempt`))
	likeNoAccess  = pattern(alone(`deny|denied|block|blocked|ban|banned|forbidden`))
	likeEither    = pattern(alone(`0|off|no|none|never|nil|null|false|disabled?`))
)

// parse reads normalized text.
func parse(text string) (Policy, error) {
	whole := span{text: text}
	switch {
	case unlimitedText.MatchString(text):
		return Unlimited(), nil
	case noAccessText.MatchString(text):
		return NoAccess(), nil
	case adaptiveText.MatchString(text):
		return parseAdaptive(whole)
	case likeUnlimited.MatchString(text):
		return Policy{}, whole.errorf("it is not a rate").try("unlimited")
	case likeNoAccess.MatchString(text):
		return Policy{}, whole.errorf("it is not a rate").try("no-access")
	case likeEither.MatchString(text):
		return Policy{}, whole.errorf("it could mean to admit everything or nothing").try("unlimited", "no-access")
	}
	phrases, err := scan(text)
	if err != nil {
		return Policy{}, err
	}
	if len(phrases) == 0 {
		return Policy{}, whole.errorf("it is empty").try("100/minute", "unlimited")
	}
	clauses, err := group(phrases)
	if err != nil {
		return Policy{}, err
	}
	p, err := policyOfAll(clauses, whole)
	if err != nil {
		return Policy{}, err
	}
	if shared, unclear := shareWords(clauses); unclear != nil {
		readings := []string{p.String()}
		if other, err := policyOfAll(shared, whole); err == nil {
			readings = append(readings, other.String())
		}
		return Policy{}, whole.errorf("%q could be meant for one rate or for several", unclear.text).try(readings...)
	}
	return p, nil
}

func parseAdaptive(whole span) (Policy, error) {
	name := adaptiveText.FindStringSubmatch(whole.text)[1]
	for _, priority := range []Priority{Normal, Low, High} {
		if name == "" || strings.EqualFold(name, priority.String()) {
			return Adaptive().Priority(priority), nil
		}
	}
	return Policy{}, whole.errorf("%q is not a priority", name).try("adaptive priority=low", "adaptive priority=normal", "adaptive priority=high")
}

func policyOfAll(clauses []clause, whole span) (Policy, error) {
	policies := make([]Policy, len(clauses))
	for i, c := range clauses {
		var err error
		if policies[i], err = c.policy(); err != nil {
			return Policy{}, err
		}
		if policies[i].def.specs[0].n < 1 {
			return Policy{}, whole.errorf("the count is %s, and must be 1 or more", c.count.text).try("unlimited", "no-access")
		}
	}
	all := All(policies...)
	return all, all.Err()
}

// A span is a part of the normalized text.
type span struct {
	text  string
	start int
}

func (s span) errorf(format string, args ...any) *textError {
	return &textError{cause: fmt.Sprintf(format, args...), at: s}
}

// A textError is an error in one span of the text, with what the writer may have meant in its place.
type textError struct {
	cause        string
	at           span
	replacements []string
}

func (e *textError) Error() string { return e.cause }

func (e *textError) try(replacements ...string) *textError {
	e.replacements = replacements
	return e
}

// advice quotes the corrected texts that Parse accepts, or general examples if there are none.
func (e *textError) advice(text string) string {
	var quoted []string
	for _, replacement := range e.replacements {
		corrected := normalize(text[:e.at.start] + replacement + text[e.at.start+len(e.at.text):])
		if _, err := parse(corrected); err == nil && len(corrected) <= maxPolicyText {
			quoted = append(quoted, fmt.Sprintf("%q", corrected))
		}
	}
	if quoted == nil {
		return `it like "100/minute", "token-bucket 10/s burst=50" or "10/s; 5/15m ban=1h"`
	}
	return strings.Join(quoted, " or ")
}
