package admin

import (
	"fmt"
	"strings"

	"github.com/ratelimit/ratelimit/nethttp/internal/guard"
)

// These are in the units of the chart's viewBox in page.html.
const (
	barPitch    = 5
	chartHeight = 60
)

// A chart is two SVG paths of stacked bars.
type chart struct {
	Admitted, Stopped string
	// Peak is the requests a second at the top of the chart.
	Peak float64
}

func chartOf(steps []guard.Traffic) chart {
	var peak int64
	for _, step := range steps {
		peak = max(peak, step.Admitted+stopped(step))
	}
	var admitted, others strings.Builder
	for i, step := range steps {
		bottom := float64(chartHeight)
		bar := func(path *strings.Builder, n int64) {
			if n > 0 {
				height := max(float64(n)/float64(peak)*(chartHeight-1), 1) // so that a single request can be seen
				fmt.Fprintf(path, "M%d %.1fh%dv-%.1fh-%[3]dz", i*barPitch, bottom, barPitch-1, height)
				bottom -= height
			}
		}
		bar(&admitted, step.Admitted)
		bar(&others, stopped(step))
	}
	return chart{admitted.String(), others.String(), float64(peak) / guard.Step.Seconds()}
}

func stopped(step guard.Traffic) int64 { return step.Refused + step.Shed + step.Failed }
