package core

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// These match more than is valid, so that a mistake is named by the function that reads the value.
const (
	countExpr    = `-?\d+(?:[,_' ]\d{3}\b|_\d{3}|\.\d+|,\d\d?\b)*(?:e\d+|[km]\b)?`
	amountExpr   = `-?\d*[.,]?\d+`
	durationExpr = amountExpr + ` ?[a-zµμ]+(?:\d*\.?\d+[a-zµμ]+| \d+ ?(?:minutes?|mins?|m|seconds?|secs?|s)\b)*`
	periodExpr   = durationExpr + `|[a-z]+\.?|[\d.]+`
)

var (
	groupMarks   = strings.NewReplacer(",", "", "_", "", "'", "", " ", "")
	decimalComma = regexp.MustCompile(`,\d\d?\b|^-?0,`)
	dotGroups    = regexp.MustCompile(`^[1-9]\d{0,2}(\.\d{3})+$`)
	durationPart = regexp.MustCompile(`(` + amountExpr + `)? ?([a-zµμ]+)`)
	zoneOffset   = pattern(`(?:utc|gmt)?([+-])([01]?\d)(?::?([0-5]\d))?$`)
	zoneWord     = regexp.MustCompile(`[A-Za-z]+`)
)

func parseCount(text string) (int, error) {
	digits := strings.ToLower(text)
	switch {
	case dotGroups.MatchString(digits) || decimalComma.MatchString(digits):
		return 0, fmt.Errorf("%q could be a fraction or thousands; write a whole number without the mark", text)
	case strings.HasSuffix(digits, "m"):
		return 0, fmt.Errorf("the m in %q could be millions or minutes; write the number out", text)
	}
	n, err := strconv.ParseFloat(groupMarks.Replace(strings.Replace(digits, "k", "e3", 1)), 64)
	switch {
	case errors.Is(err, strconv.ErrRange) || math.Abs(n) > maxCount:
		return 0, fmt.Errorf("%s is too large; a count is at most %d", text, maxCount)
	case err != nil || n != math.Trunc(n):
		return 0, fmt.Errorf(`%s is not a whole number; for a slow rate lengthen the period, as in "1/2s"`, text)
	}
	return int(n), nil
}

func timeUnit(name string) (time.Duration, error) {
	switch name {
	case "ns":
		return time.Nanosecond, nil
	case "us", "µs", "μs":
		return time.Microsecond, nil
	case "ms", "msec", "millisecond", "milliseconds":
		return time.Millisecond, nil
	case "s", "sec", "secs", "second", "seconds":
		return time.Second, nil
	case "m", "min", "mins", "minute", "minutes":
		return time.Minute, nil
	case "h", "hr", "hrs", "hour", "hours":
		return time.Hour, nil
	case "d", "day", "days":
		return day, nil
	case "w", "wk", "week", "weeks":
		return 7 * day, nil
	case "mo", "month", "months":
		return 0, errors.New(`a month has no one length; write "calendar 1000/month" for calendar months, or days, as in "1000/30d"`)
	case "y", "yr", "year", "years":
		return 0, errors.New(`a year has no one length; write days, as in "1000/365d"`)
	}
	return 0, fmt.Errorf("%q is not a unit of time; use ms, second, minute, hour, day or week", name)
}

// parseDuration reads amounts with units, as in "1h30m" or "15 minutes". A unit alone is one of it.
func parseDuration(text string) (time.Duration, error) {
	parts := durationPart.FindAllStringSubmatch(strings.ToLower(text), -1)
	if parts == nil && text != "0" {
		return 0, fmt.Errorf(`%s has no unit; write it like "%[1]ss" or "%[1]sm"`, text)
	}
	total := new(big.Rat)
	for _, part := range parts {
		unit, err := timeUnit(part[2])
		if err != nil {
			return 0, err
		}
		amount, ok := new(big.Rat).SetString(cmp.Or(part[1], "1"))
		if !ok || dotGroups.MatchString(part[1]) && strings.HasSuffix(part[1], "0") {
			return 0, fmt.Errorf("%q could be a fraction or thousands; write it like 1.5 or 1500", part[1])
		}
		total.Add(total, amount.Mul(amount, big.NewRat(int64(unit), 1)))
	}
	nanos := new(big.Int).Quo(total.Num(), total.Denom())
	if !nanos.IsInt64() {
		return 0, fmt.Errorf("%s is too long; the most is 366 days", text)
	}
	return time.Duration(nanos.Int64()), nil
}

func parseCalendarUnit(text string) (CalendarUnit, error) {
	switch strings.Trim(strings.TrimPrefix(strings.ToLower(text), "1"), " .") {
	case "d", "day":
		return Day, nil
	case "w", "wk", "week":
		return Week, nil
	case "mo", "month":
		return Month, nil
	}
	return 0, fmt.Errorf(`a calendar counts by day, week or month, not %q; for shorter windows write "fixed-window 100/hour aligned"`, text)
}

func parseZone(text string) (*time.Location, error) {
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
		// Where file names ignore case it would load as typed, and replicas would not agree on its name.
		spellings = []string{titled, strings.ToUpper(text)}
	}
	for _, name := range spellings {
		if zone, err := time.LoadLocation(name); err == nil && name != "" {
			return zone, nil
		}
	}
	return nil, fmt.Errorf(`unknown time zone %q; write one like "UTC", "Asia/Shanghai" or "UTC+8", and import time/tzdata if the host has no zone files`, text)
}
