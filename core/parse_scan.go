package core

import (
	"cmp"
	"regexp"
	"strings"
)

func pattern(expr string) *regexp.Regexp { return regexp.MustCompile(`(?i)^(?:` + expr + `)`) }

const (
	gap      = `[-_ ]?`
	assigns  = ` ?(?:[=:]|of\b)? ?["']?`
	requests = `(?:requests?|reqs?|r|calls?|hits?|times?|tokens?)`
	perExpr  = ` ?(?:` + requests + ` ?)?(?:/|-|(?:per|every|each|in|an?) ) ?`
)

var (
	filler        = pattern(`[ :"']|\.\B|with\b`)
	parenthesis   = pattern(`[()]`)
	semicolon     = pattern(`;`)
	comma         = pattern(`[,+&]|and\b`)
	algorithmName = pattern(`(fixed(?:` + gap + `window)?|sliding(?:` + gap + `window)?` + gap + `log|sliding(?:` + gap + `window)?|` +
		`token` + gap + `bucket|leaky(?:` + gap + `bucket)?|calendar|concurren(?:cy|t))\b(?: ?=)?`)
	standsAlone  = pattern(`(?:unlimited|no` + gap + `limits?|no` + gap + `access)\b`)
	adaptiveWord = pattern(`(?:adaptive|priority)\b`)

	rateText     = pattern(`(` + countExpr + `)(?:` + perExpr + `(` + periodExpr + `)| ?[rq]p([smhd])\b)`)
	loneDuration = pattern(knownDurationExpr)
	loneCount    = pattern(`(` + countExpr + `)(?: ?` + requests + `\b)?`)

	// A setting's count has no spaces, because "burst=50 100/s" is two numbers.
	countSetting    = pattern(`(slices|burst|queue|start` + gap + `day)` + assigns + `(` + strings.Replace(countExpr, " ", "", 1) + `)`)
	durationSetting = pattern(`(warm` + gap + `up|max` + gap + `wait|ban)` + assigns + `(` + durationExpr + `)`)
	zoneSetting     = pattern(`(aligned|(?:time` + gap + `)?zone|tz)\b(?: ?[=:] ?["']?([\w/+:-]+)| ([a-z]+/[\w/+-]+|(?:utc|gmt)[\d+:-]*|local))?`)

	settingNames = strings.NewReplacer("-", "", "_", "", " ", "", "aligned", "zone", "tz", "zone", "time", "")
)

// A word is a setting or the name of an algorithm.
type word struct {
	span
	name  string
	value span
	// afterRate tells that the word follows the rate of its phrase.
	afterRate bool
}

// algorithmWord is the name of a word whose value is an algorithm.
const algorithmWord = "the algorithm"

// A phrase is the text between two commas or semicolons. It has at most one rate.
type phrase struct {
	// list numbers the parts of the text between semicolons.
	list                int
	rate, count, period span
	words               []word
}

func (p *phrase) hasRate() bool { return p.count.text != "" }

type scanner struct {
	text string
	// match is the last match, followed by its groups.
	match []span
	end   int
}

func (s *scanner) next(re *regexp.Regexp) bool {
	bounds := re.FindStringSubmatchIndex(s.text[s.end:])
	if bounds == nil {
		return false
	}
	s.match = make([]span, len(bounds)/2)
	for i := range s.match {
		if from, to := bounds[2*i], bounds[2*i+1]; from >= 0 {
			s.match[i] = span{s.text[s.end+from : s.end+to], s.end + from}
		}
	}
	s.end += bounds[1]
	return true
}

// scan divides the text into phrases, and leaves out the empty ones.
func scan(text string) (phrases []phrase, err error) {
	var p phrase
	endPhrase := func() {
		if p.hasRate() || p.words != nil {
			phrases = append(phrases, p)
		}
		p = phrase{list: p.list}
	}
	inParentheses := false
	for s := (scanner{text: text}); s.end < len(text) && err == nil; {
		switch {
		case s.next(filler):
		case s.next(parenthesis):
			inParentheses = s.match[0].text == "("
		case s.next(comma):
			endPhrase()
		case s.next(semicolon):
			// A word outside parentheses may be meant for all that is inside, so they keep one list open.
			if endPhrase(); !inParentheses {
				p.list++
			}
		default:
			err = p.scanItem(&s)
		}
	}
	endPhrase()
	return phrases, err
}

// scanItem adds the next rate or word to the phrase.
func (p *phrase) scanItem(s *scanner) error {
	switch {
	case s.next(countSetting), s.next(durationSetting), s.next(zoneSetting):
		name, value := s.match[1].text, cmp.Or(s.match[2:]...)
		if value.text == "" && !strings.EqualFold(name, "aligned") {
			return s.match[0].errorf("%s has no value", name).try(name + "=UTC")
		}
		p.words = append(p.words, word{s.match[0], settingNames.Replace(strings.ToLower(name)), value, p.hasRate()})
	case s.next(algorithmName):
		p.words = append(p.words, word{s.match[0], algorithmWord, s.match[1], p.hasRate()})
	case s.next(standsAlone):
		return span{text: s.text}.errorf("%q cannot be combined with anything else", s.match[0].text).try(s.match[0].text)
	case s.next(adaptiveWord):
		return span{text: s.text}.errorf("an adaptive policy stands alone, with no rate and no setting but its priority").
			try("adaptive", "adaptive priority=high")
	case s.next(rateText):
		return p.setRate(s.match[0], s.match[1], cmp.Or(s.match[2], s.match[3]))
	case s.next(loneDuration):
		return strayDuration(s.match[0])
	case s.next(loneCount):
		return p.setRate(s.match[0], s.match[1], span{start: s.end})
	default:
		rest := span{s.text[s.end:], s.end}
		return rest.errorf("%q is not a rate, an algorithm or a setting", rest.text)
	}
	return nil
}

func (p *phrase) setRate(rate, count, period span) error {
	if p.hasRate() {
		return rate.errorf("%q follows another rate with no semicolon between them", rate.text).try("; " + rate.text)
	}
	p.rate, p.count, p.period = rate, count, period
	return nil
}

func strayDuration(d span) error {
	return d.errorf("the duration %q belongs to no rate or setting", d.text).try(" ban="+d.text, " max-wait="+d.text)
}
