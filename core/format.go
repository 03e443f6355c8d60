package core

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// String returns the policy in a form that [Parse] reads back. The zero Policy is the empty string.
func (p Policy) String() string {
	switch {
	case p.def == nil:
		return ""
	case p.def.noAccess:
		return "no-access"
	case p.def.adaptive && p.def.priority == Normal:
		return "adaptive"
	case p.def.adaptive:
		return "adaptive priority=" + p.def.priority.String()
	case len(p.def.specs) == 0:
		return "unlimited"
	}
	clauses := make([]string, len(p.def.specs))
	for i := range clauses {
		clauses[i] = p.def.specs[i].String()
	}
	return strings.Join(clauses, "; ")
}

// MarshalText implements [encoding.TextMarshaler]. It fails if the policy has errors.
func (p Policy) MarshalText() ([]byte, error) {
	if p.def != nil && p.def.err != nil {
		return nil, p.def.err
	}
	return []byte(p.String()), nil
}

// UnmarshalText implements [encoding.TextUnmarshaler] with [Parse], so a Policy can be a flag.TextVar,
// or a string in JSON or YAML.
func (p *Policy) UnmarshalText(text []byte) error {
	parsed, err := Parse(string(text))
	if err == nil {
		*p = parsed
	}
	return err
}

// String returns "day", "week" or "month".
func (u CalendarUnit) String() string {
	if u < Day || u > Month {
		return strconv.Itoa(int(u))
	}
	return [...]string{Day: "day", Week: "week", Month: "month"}[u]
}

func (s *spec) String() string {
	text := fmt.Sprintf("%s %d", s.algorithm, s.n)
	switch {
	case s.algorithm == calendar:
		text += "/" + s.unit.String() + " zone=" + zoneText(s.zone)
	case s.aligned:
		text += "/" + periodText(s.per) + " aligned=" + zoneText(s.zone)
	case s.algorithm != concurrency:
		text += "/" + periodText(s.per)
	}

	count := func(name string, n, usual int64) {
		if n != usual {
			text += fmt.Sprintf(" %s=%d", name, n)
		}
	}
	duration := func(name string, d optional) {
		if d.set {
			text += " " + name + "=" + durationText(d.Duration)
		}
	}
	usual := rated(s.algorithm, int(s.n), s.per)
	count("start-day", s.startDay, usual.startDay)
	count("slices", s.slices, usual.slices)
	count("burst", s.burst, usual.burst)
	count("queue", s.queue, usual.queue)
	duration("warm-up", s.warmUp)
	duration("max-wait", s.maxWait)
	duration("ban", s.ban)
	return text
}

func periodText(d time.Duration) string {
	switch d {
	case time.Second:
		return "second"
	case time.Minute:
		return "minute"
	case time.Hour:
		return "hour"
	case day:
		return "day"
	default:
		return durationText(d)
	}
}

var zeroUnits = strings.NewReplacer("h0m0s", "h", "m0s", "m")

func durationText(d time.Duration) string {
	if d > 0 && d%day == 0 {
		return fmt.Sprintf("%dd", d/day)
	}
	return zeroUnits.Replace(d.String())
}

// zoneText names a zone. One with a fixed offset is named by that offset, because time.FixedZone accepts any name.
func zoneText(zone *time.Location) string {
	switch zone {
	case nil:
		return "nil"
	case time.UTC:
		return "UTC"
	}
	sample := time.Unix(0, 0).In(zone)
	if _, change := sample.ZoneBounds(); !change.IsZero() || zone == time.Local {
		return zone.String()
	}
	return "UTC" + strings.TrimPrefix(sample.Format("Z07:00"), "Z")
}
