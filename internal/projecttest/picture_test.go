package projecttest

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/internal/harness"
)

var draw = flag.Bool("draw", false, "write the picture instead of checking it")

const (
	picturePath = root + "/docs/algorithms.svg"
	ms          = time.Millisecond
)

// traffic is one request, a burst on each side of the moment when its window ends, a trickle, and a flood.
func traffic() (arrivals []time.Duration) {
	for _, run := range []struct {
		from, gap time.Duration
		n         int
	}{{0, 0, 1}, {800 * ms, 36 * ms, 5}, {1016 * ms, 36 * ms, 6}, {2500 * ms, 300 * ms, 3}, {4200 * ms, 70 * ms, 22}} {
		for i := range run.n {
			arrivals = append(arrivals, run.from+time.Duration(i)*run.gap)
		}
	}
	return arrivals
}

type fate struct {
	arrived, left time.Duration
	admitted      bool
}

// play sends the traffic through a real limiter on fake time, waiting as the middleware does.
func play(t *testing.T, p core.Policy) (fates []fate) {
	synctest.Test(t, func(t *testing.T) {
		group, err := core.NewGroup([]string{"picture"})
		harness.Must(t, err)
		start, arrivals := time.Now(), traffic()
		fates = make([]fate, len(arrivals))
		var requests sync.WaitGroup
		for i, at := range arrivals {
			time.Sleep(at - time.Since(start))
			requests.Go(func() {
				v, _ := group.Admit(t.Context(), core.Claim{Policy: p, Cost: 1})
				fates[i] = fate{at, time.Since(start), v.Allowed}
			})
			synctest.Wait()
		}
		requests.Wait()
	})
	return fates
}

type canvas struct{ strings.Builder }

const (
	left, top, rowHeight, pixelsASecond = 190, 62, 78, 112
	green, amber, red, grey             = "#1a7f5a", "#c77700", "#c4302b", "#59636e"
)

func (c *canvas) add(format string, args ...any) { fmt.Fprintf(c, format+"\n", args...) }

func (c *canvas) text(x, y int, attributes, text string) {
	c.add(`<text x="%d" y="%d" %s>%s</text>`, x, y, attributes, text)
}

func (c *canvas) line(x1, y1, x2, y2 int, colour string) {
	c.add(`<path d="M%d %dL%d %d" stroke="%s"/>`, x1, y1, x2, y2, colour)
}

func (c *canvas) dot(x, y int, colour string) {
	c.add(`<rect x="%d" y="%d" width="3" height="14" fill="%s"/>`, x-1, y-7, colour)
}

func xOf(at time.Duration) int { return left + int(at*pixelsASecond/time.Second) }

// row draws arrivals on an upper line, and what reaches the handler on a lower one.
func (c *canvas) row(y int, name string, fates []fate) {
	const drop = 30
	admitted, busiest := 0, 0
	for _, f := range fates {
		if !f.admitted {
			c.dot(xOf(f.arrived), y, red)
			continue
		}
		colour, within := green, 0
		if f.left > f.arrived {
			colour = amber
		}
		c.line(xOf(f.arrived), y, xOf(f.left), y+drop, colour)
		c.dot(xOf(f.left), y+drop, colour)
		for _, other := range fates {
			if other.admitted && other.left >= f.left && other.left < f.left+time.Second {
				within++
			}
		}
		admitted, busiest = admitted+1, max(busiest, within)
	}
	c.text(12, y+4, `font-weight="bold"`, name)
	c.text(12, y+20, `font-size="11" fill="`+grey+`"`, fmt.Sprintf("%d of %d admitted", admitted, len(fates)))
	c.text(12, y+35, `font-size="11" fill="`+grey+`"`, fmt.Sprintf("at most %d in any second", busiest))
}

func TestPictureIsCurrent(t *testing.T) {
	rows := []struct {
		name string
		of   func(int, time.Duration) core.Policy
	}{
		{"FixedWindow", core.FixedWindow}, {"SlidingWindow", core.SlidingWindow}, {"SlidingLog", core.SlidingLog},
		{"TokenBucket", core.TokenBucket}, {"LeakyBucket", core.LeakyBucket},
	}
	const width, seconds = 940, 6
	bottom := top + len(rows)*rowHeight
	var c canvas
	c.add(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" font-family="sans-serif" font-size="13" fill="#1f2328">`, width, bottom+14)
	c.add(`<rect width="100%%" height="100%%" fill="white"/>`)
	c.text(12, 24, `font-weight="bold"`, "The same traffic at 5 a second")
	for i, legend := range [][2]string{{green, "admitted at once"}, {amber, "admitted after a wait"}, {red, "refused"}} {
		c.dot(400+i*170, 20, legend[0])
		c.text(410+i*170, 24, "", legend[1])
	}
	for second := range time.Duration(seconds + 1) {
		x := xOf(second * time.Second)
		c.line(x, top-18, x, bottom-16, "#d8dee4")
		c.text(x, bottom, `text-anchor="middle" fill="`+grey+`"`, fmt.Sprintf("%d s", second))
	}
	for i, row := range rows {
		y := top + i*rowHeight
		c.line(12, y-18, width-12, y-18, "#d8dee4")
		c.row(y, row.name, play(t, row.of(5, time.Second)))
	}
	c.text(xOf(1250*ms), top+34, `font-size="11" fill="`+grey+`"`, "← the edge burst")
	c.add("</svg>")

	if *draw {
		harness.Must(t, os.WriteFile(picturePath, []byte(c.String()), 0o644))
	}
	if saved, err := os.ReadFile(picturePath); err != nil || strings.ReplaceAll(string(saved), "\r", "") != c.String() {
		t.Errorf("the picture is not what the limiters do; run make picture (%v)", err)
	}
}
