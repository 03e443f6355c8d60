package backend

import "time"

// A Grid divides time into windows by the clock of a zone.
type Grid struct {
	Zone *time.Location
	// Step is the length of a window on that clock: a part of a day, a day or a week. 0 means a month.
	Step int64
	// StartDay is the day on which a month's window begins, or the last day of a shorter month. 0 means 1.
	StartDay int
}

// firstMonday is the first Monday after the Unix epoch. Steps are counted from it, so that weeks begin
// on Monday and days at midnight.
const firstMonday = 4 * 24 * 60 * 60 * 1e6

// End returns the end of the window that holds the moment t.
//
// When the zone changes its offset, the window ends at that moment if the new local time is in another
// window, or if the clock goes back by a whole window. Otherwise the window becomes longer or shorter.
func (g *Grid) End(t int64) int64 {
	for {
		offset, change := g.offset(t)
		boundary := g.next(t + offset)
		if change <= t || boundary-offset < change {
			return boundary - offset
		}
		moved, _ := g.offset(change)
		if g.next(change+moved) != boundary || (g.Step > 0 && offset-moved >= g.Step) {
			return change
		}
		t = change
	}
}

// offset returns the zone's offset at t, and when it may next change. If it never does, change is not after t.
func (g *Grid) offset(t int64) (offset, change int64) {
	local := time.UnixMicro(t).In(g.Zone)
	_, seconds := local.Zone()
	_, end := local.ZoneBounds()
	return int64(seconds) * 1e6, end.UnixMicro()
}

// next returns the first boundary after a local time.
func (g *Grid) next(local int64) int64 {
	if g.Step == 0 {
		year, month, _ := time.UnixMicro(local).UTC().Date()
		if start := g.monthStart(year, month); local < start {
			return start
		}
		return g.monthStart(year, month+1)
	}
	return local + g.Step - ((local-firstMonday)%g.Step+g.Step)%g.Step
}

// monthStart returns the local time at which a window begins in the given month.
func (g *Grid) monthStart(year int, month time.Month) int64 {
	start := time.Date(year, month, max(g.StartDay, 1), 0, 0, 0, 0, time.UTC)
	lastDay := time.Date(year, month+1, 0, 0, 0, 0, 0, time.UTC)
	return min(start.UnixMicro(), lastDay.UnixMicro())
}
