package core

import (
	"cmp"
	"errors"
	"math"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// These match more than is valid, so that the function that reads a value can say what is wrong with it.
const (
	countExpr  = `-?\d+(?:[,_' ]\d{3}\b|_\d{3}|\.\d+|,\d\d?\b)*(?:e\d+|[km]\b)?`
	amountExpr = `-?\d*[.,]?\d+`
	unitExpr   = `(?:ns|[uµμ]s|ms|msec|milliseconds?|s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?|d|days?|w|wk|weeks?|mo|months?|y|yr|years?)`

	// After a space only a known unit counts, since any other word may be the next setting.
	knownDurationExpr = `(?:` + amountExpr + ` ?` + unitExpr + `)+\b`
	durationExpr      = `(?:` + knownDurationExpr + `(?: ` + knownDurationExpr + `)*|` + amountExpr + `[a-zµμ\d]*)`
	periodExpr        = durationExpr + `|[a-z]+`
)

var (
	groupMarks   = strings.NewReplacer(",", "", "_", "", "'", "", " ", "")
	decimalComma = regexp.MustCompile(`,\d\d?\b|^-?0,`)
	dotGroups    = regexp.MustCompile(`^[1-9]\d{0,2}(\.\d{3})+$`)
	wellGrouped  = regexp.MustCompile(`^-?(\d+|[1-9]\d{0,2}((,\d{3})+|( \d{3})+|('\d{3})+|(_\d{3})+))(\.\d+)?(e\d+|k)?$`)
	durationPart = regexp.MustCompile(`(?i)(` + amountExpr + `)? ?([a-zµμ]+)|` + amountExpr)
	zoneOffset   = pattern(`(?:utc|gmt)?([+-])([01]?\d)(?::?([0-5]\d))?$`)
	zoneWord     = regexp.MustCompile(`[A-Za-z]+`)
)

func parseCount(count span) (int, error) {
	text := strings.ToLower(count.text)
	switch {
	case dotGroups.MatchString(text):
		return 0, count.errorf("%q could be a fraction or thousands", count.text).try(strings.ReplaceAll(text, ".", ""))
	case decimalComma.MatchString(text):
		return 0, count.errorf("%q could be a fraction or thousands, and a count is a whole number", count.text)
	case strings.HasSuffix(text, "m"):
		return 0, count.errorf("the m in %q could be millions or minutes", count.text).try(strings.TrimSuffix(text, "m") + "e6")
	case !wellGrouped.MatchString(text):
		return 0, count.errorf("%q could be one number or two", count.text).try(groupMarks.Replace(text))
	}
	n, err := strconv.ParseFloat(groupMarks.Replace(strings.Replace(text, "k", "e3", 1)), 64)
	switch {
	case errors.Is(err, strconv.ErrRange) || math.Abs(n) > maxCount:
		return 0, count.errorf("%s is too large (a count is at most %d)", count.text, maxCount)
	case err != nil || n != math.Trunc(n):
		return 0, count.errorf("%s is not a whole number (a slow rate needs a longer period, as in 1/2s)", count.text)
	}
	return int(n), nil
}

// timeUnit returns the length of a unit, or 0 if it has no fixed length or is unknown.
func timeUnit(name string) time.Duration {
	switch name {
	case "ns":
		return time.Nanosecond
	case "us", "µs", "μs":
		return time.Microsecond
	case "ms", "msec", "millisecond", "milliseconds":
		return time.Millisecond
	case "s", "sec", "secs", "second", "seconds":
		return time.Second
	case "m", "min", "mins", "minute", "minutes":
		return time.Minute
	case "h", "hr", "hrs", "hour", "hours":
		return time.Hour
	case "d", "day", "days":
		return day
	case "w", "wk", "week", "weeks":
		return 7 * day
	}
	return 0
}

func unitError(part span, amount, unit string) error {
	inDays := func(days float64) string {
		n, _ := strconv.ParseFloat(cmp.Or(amount, "1"), 64) // advice that is not valid is left out
		return strconv.FormatFloat(n*days, 'f', -1, 64) + "d"
	}
	switch unit {
	case "":
		return part.errorf("%s has no unit", part.text).try(part.text+"s", part.text+"m")
	case "mo", "month", "months":
		return part.errorf("a month has no fixed length").try(inDays(30))
	case "y", "yr", "year", "years":
		return part.errorf("a year has no fixed length").try(inDays(365))
	}
	return part.errorf("%q is not a unit of time (ms, second, minute, hour, day or week)", unit)
}

// parseDuration reads amounts with units, as in "1h30m" or "15 minutes". A unit alone is one of it.
// Each amount must be less than one of the unit before it. Otherwise it is a second duration.
func parseDuration(d span) (time.Duration, error) {
	if d.text == "0" {
		return 0, nil
	}
	total, previousUnit := new(big.Rat), time.Duration(0)
	for _, at := range durationPart.FindAllStringIndex(d.text, -1) {
		part := span{d.text[at[0]:at[1]], d.start + at[0]}
		groups := durationPart.FindStringSubmatch(strings.ToLower(part.text))
		amount, unit := groups[1], timeUnit(groups[2])
		if unit == 0 {
			return 0, unitError(part, amount, groups[2])
		}
		nanos, ok := new(big.Rat).SetString(cmp.Or(amount, "1"))
		if !ok || dotGroups.MatchString(amount) && strings.HasSuffix(amount, "0") {
			return 0, part.errorf("%q could be a fraction or thousands", amount).
				try(strings.TrimRight(strings.Replace(amount, ",", ".", 1), "0.")+groups[2], strings.NewReplacer(",", "", ".", "").Replace(part.text))
		}
		nanos.Mul(nanos, big.NewRat(int64(unit), 1))
		if previousUnit > 0 && (unit >= previousUnit || strings.HasPrefix(amount, "-") || nanos.Cmp(big.NewRat(int64(previousUnit), 1)) >= 0) {
			return 0, strayDuration(part)
		}
		total, previousUnit = total.Add(total, nanos), unit
	}
	nanos := new(big.Int).Quo(total.Num(), total.Denom())
	if !nanos.IsInt64() {
		return 0, d.errorf("%s is too long (the most is 366 days)", d.text).try("366d")
	}
	return time.Duration(nanos.Int64()), nil
}

// calendarUnit returns the unit that a period names, or 0.
func calendarUnit(period string) CalendarUnit {
	switch strings.TrimSpace(strings.TrimPrefix(strings.ToLower(period), "1")) {
	case "d", "day":
		return Day
	case "w", "wk", "week":
		return Week
	case "mo", "month":
		return Month
	}
	return 0
}

func parseZone(value span) (*time.Location, error) {
	text := cmp.Or(value.text, "UTC")
	if m := zoneOffset.FindStringSubmatch(text); m != nil {
		offset, err := time.ParseDuration(m[1] + m[2] + "h" + cmp.Or(m[3], "0") + "m")
		return time.FixedZone("", int(offset.Seconds())), err
	}
	titled := zoneWord.ReplaceAllStringFunc(strings.ToLower(text), func(word string) string {
		if word == "utc" || word == "gmt" || word == "us" {
			return strings.ToUpper(word)
		}
		return strings.ToUpper(word[:1]) + word[1:]
	})
	spellings := []string{text, titled, strings.ToUpper(text)}
	if text == strings.ToLower(text) || text == strings.ToUpper(text) {
		// On a file system that ignores case, the zone would load as typed, and replicas would not agree on its name.
		spellings = []string{titled, strings.ToUpper(text)}
	}
	for _, name := range spellings {
		if zone, err := time.LoadLocation(name); err == nil && name != "" {
			return zone, nil
		}
	}
	return nil, value.errorf("unknown time zone %q (a host with no zone files needs the import time/tzdata)", text).
		try("UTC", "Asia/Shanghai", "UTC+8")
}
