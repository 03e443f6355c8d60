package core

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
)

// A clause is the text of one policy: a rate and its words.
type clause struct {
	rate, count, period span
	words               []placedWord
}

// A placedWord is a word in a clause. The writer may also have meant it for clauses[from:to].
type placedWord struct {
	word
	from, to int
}

// group makes a clause for each rate, and gives each word to the nearest one.
func group(phrases []phrase) ([]clause, error) {
	var clauses []clause
	var lists []int // of each clause
	for _, p := range phrases {
		if p.hasRate() {
			clauses, lists = append(clauses, clause{rate: p.rate, count: p.count, period: p.period}), append(lists, p.list)
		}
	}
	if clauses == nil {
		last := phrases[0].words[len(phrases[0].words)-1]
		return nil, last.errorf("it has no rate").try(last.text+" 100/day", last.text+" 100")
	}

	next := 0 // the first clause that is not before the phrase
	for _, p := range phrases {
		first, _ := slices.BinarySearch(lists, p.list)
		end, _ := slices.BinarySearch(lists, p.list+1)
		for _, w := range p.words {
			owner, placed := max(next-1, first), placedWord{w, first, end}
			switch {
			case p.hasRate() && w.afterRate:
				owner, placed.to = next, next
			case p.hasRate():
				owner, placed.from = next, next
			case first == end && w.name == algorithmWord: // the list has no rate
				owner, placed.from, placed.to = min(next, len(clauses)-1), 0, len(clauses)
			case first == end:
				owner, placed.from, placed.to = max(next-1, 0), 0, len(clauses)
			}
			if err := clauses[owner].add(placed); err != nil {
				return nil, err
			}
		}
		if p.hasRate() {
			next++
		}
	}
	return clauses, nil
}

func (c *clause) find(name string) int {
	return slices.IndexFunc(c.words, func(w placedWord) bool { return w.name == name })
}

func (c *clause) add(w placedWord) error {
	switch i := c.find(w.name); {
	case i < 0:
		c.words = append(c.words, w)
	case c.words[i].value.text == "": // "aligned", and then its zone
		c.words[i] = w
	case w.value.text != "":
		return w.errorf("%s is given twice for one rate", w.name).try("", "; "+w.text)
	}
	return nil
}

// shareWords gives each word to every other clause that it could be meant for. It also returns the
// first such word, or nil if the text has only one reading.
func shareWords(clauses []clause) (shared []clause, unclear *placedWord) {
	shared = slices.Clone(clauses)
	for _, algorithms := range []bool{true, false} { // the algorithm decides which settings fit
		for _, c := range clauses {
			for _, w := range c.words {
				for i := w.from; i < w.to && (w.name == algorithmWord) == algorithms; i++ {
					if with, fits := shared[i].with(w); fits {
						shared[i], unclear = with, cmp.Or(unclear, &w)
					}
				}
			}
		}
	}
	return shared, unclear
}

// with returns the clause with one more word, and whether it lacked the word and is valid with it.
func (c clause) with(w placedWord) (clause, bool) {
	if c.find(w.name) >= 0 {
		return c, false
	}
	c.words = append(slices.Clip(c.words), w)
	p, err := c.policy()
	return c, err == nil && p.Err() == nil
}

func (c *clause) algorithm() algorithm {
	i := c.find(algorithmWord)
	if i < 0 {
		return slidingWindow
	}
	name := strings.ToLower(c.words[i].value.text)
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
	p, err := c.policyWithoutSettings()
	if err != nil {
		return p, err
	}
	for _, w := range c.words {
		if p, err = w.apply(p); err != nil {
			return p, fmt.Errorf("%s: %w", w.name, err)
		}
	}
	return p, nil
}

var twoNumbers = regexp.MustCompile(`^(\d+)[, ]([1-9]\d*)$`)

func (c *clause) policyWithoutSettings() (Policy, error) {
	a := c.algorithm()
	if pair := twoNumbers.FindStringSubmatch(c.count.text); pair != nil && c.period.text == "" && a != concurrency {
		return Policy{}, c.count.errorf("%q has no period, and could be two numbers", c.count.text).
			try("token-bucket "+pair[1]+"/minute burst="+pair[2], pair[1]+"/"+pair[2]+"m", c.count.text+"/minute")
	}
	n, err := parseCount(c.count)
	switch {
	case err != nil:
		return Policy{}, err
	case a == concurrency && c.period.text != "":
		return Policy{}, c.rate.errorf("concurrency has no period").try(c.count.text)
	case a == concurrency:
		return Concurrency(n), nil
	case c.period.text == "" && n > 0:
		return Policy{}, c.period.errorf("%s has no period", c.count.text).try("/second", "/minute", "/day")
	case c.period.text == "": // the count is the first thing to correct
		return SlidingWindow(n, time.Minute), nil
	case a == calendar:
		return c.calendar(n)
	case calendarUnit(c.period.text) == Month:
		return Policy{}, c.rate.errorf("a month has no fixed length").try("calendar "+c.count.text+"/month", c.count.text+"/30d")
	}
	period, err := parseDuration(c.period)
	return policyOf(rated(a, n, period)), err
}

func (c *clause) calendar(n int) (Policy, error) {
	unit := calendarUnit(c.period.text)
	if unit == 0 {
		return Policy{}, c.words[c.find(algorithmWord)].errorf("a calendar counts by day, week or month, not %q", c.period.text).
			try("aligned fixed-window")
	}
	return Calendar(n, unit, time.UTC), nil
}

func (w *word) apply(p Policy) (Policy, error) {
	switch w.name {
	case algorithmWord:
		return p, nil
	case "slices":
		return applyParsed(p.Slices, parseCount, w.value)
	case "burst":
		return applyParsed(p.Burst, parseCount, w.value)
	case "queue":
		return applyParsed(p.Queue, parseCount, w.value)
	case "startday":
		return applyParsed(p.StartDay, parseCount, w.value)
	case "warmup":
		return applyParsed(p.WarmUp, parseDuration, w.value)
	case "maxwait":
		return applyParsed(p.MaxWait, parseDuration, w.value)
	case "ban":
		return applyParsed(p.Ban, parseDuration, w.value)
	}
	if p.def.specs[0].algorithm == calendar {
		return applyParsed(func(zone *time.Location) Policy { return p.edit(func(s settings) settings { s.zone = zone; return s }) }, parseZone, w.value)
	}
	return applyParsed(p.Aligned, parseZone, w.value)
}

func applyParsed[T any](set func(T) Policy, parse func(span) (T, error), text span) (Policy, error) {
	value, err := parse(text)
	return set(value), err
}
