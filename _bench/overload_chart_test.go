package bench

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

var chartDir = flag.String("charts", "", "write the overload charts to this `directory`, such as ../docs")

var chartLoads = []float64{0.5, 0.8, 1.2, 2, 3}

// A curve has one measurement for each of chartLoads.
type curve struct {
	label, colour, dashes string
	points                []measurement
}

// BenchmarkOverloadChart raises the load step by step, with a new server for each step.
func BenchmarkOverloadChart(b *testing.B) {
	for _, chart := range []struct {
		name, title string
		scenario    func(name string, load float64) scenario
	}{
		{"cpu", "One thread, 3 ms of CPU a request", onCPU},
		{"pool", "A pool of 12, held for 40 ms a request", onPool},
	} {
		if !wanted(chart.name, adaptive) {
			continue
		}
		without := curve{label: "No protection", colour: "#c2410c", dashes: "6 4"}
		with := curve{label: "core.Adaptive()", colour: "#1d4ed8", dashes: "none"}
		table(chart.title, "Load", without.label, with.label)
		for _, load := range chartLoads {
			s := chart.scenario(chart.name, load)
			bare, protected := s.run(unprotected, *overloadFor), s.run(adaptive, *overloadFor)
			without.points, with.points = append(without.points, bare), append(with.points, protected)
			printRow(fmt.Sprintf("%gx", load), shareOfCapacity(bare), shareOfCapacity(protected))
		}
		if *chartDir == "" {
			continue
		}
		path := filepath.Join(*chartDir, "overload-"+chart.name+".svg")
		if err := os.WriteFile(path, []byte(drawChart(chart.title, without, with)), 0o644); err != nil {
			b.Fatal(err)
		}
	}
}

const panelWidth, panelHeight, panelTop = 320.0, 190.0, 70.0

func drawChart(title string, curves ...curve) string {
	svg := new(strings.Builder)
	fmt.Fprintf(svg, `<svg xmlns="http://www.w3.org/2000/svg" width="800" height="310" viewBox="0 0 800 310" font-family="sans-serif" font-size="12" fill="#222">
<title>%[1]s: requests served and latency against load</title>
<rect width="800" height="310" fill="#fff"/>
<text x="55" y="24" font-size="15" font-weight="bold">%[1]s</text>
`, title)
	for i, c := range curves {
		x := 480 + 150*i
		fmt.Fprintf(svg, `<path d="M%d 20h28" stroke="%s" stroke-width="2" stroke-dasharray="%s"/><text x="%d" y="24">%s</text>`+"\n", x, c.colour, c.dashes, x+34, c.label)
	}
	drawPanel(svg, 55, "Requests served within 1 s, a second", 400, curves, measurement.servedASecond)
	drawPanel(svg, 455, "p99 latency of those served, in ms (1000 if none is)", 1000, curves, func(m measurement) float64 {
		if len(m.latencies) == 0 {
			return 1000
		}
		return float64(m.p99()) / float64(time.Millisecond)
	})
	return svg.String() + "</svg>\n"
}

func drawPanel(svg *strings.Builder, left float64, heading string, most float64, curves []curve, value func(measurement) float64) {
	const bottom = panelTop + panelHeight
	mostLoad := chartLoads[len(chartLoads)-1]
	x := func(load float64) float64 { return left + panelWidth*load/mostLoad }
	y := func(v float64) float64 { return bottom - panelHeight*v/most }
	text := func(x, y float64, anchor, s string) {
		fmt.Fprintf(svg, `<text x="%.1f" y="%.1f" text-anchor="%s">%s</text>`+"\n", x, y, anchor, s)
	}
	text(left, panelTop-14, "start", heading)
	text(left+panelWidth/2, bottom+38, "middle", "Load, as a multiple of capacity")
	for v := 0.0; v <= most; v += most / 4 {
		fmt.Fprintf(svg, `<path d="M%g %.1fh%g" stroke="#ddd"/>`, left, y(v), panelWidth)
		text(left-8, y(v)+4, "end", fmt.Sprint(v))
	}
	for load := 0.0; load <= mostLoad; load++ {
		text(x(load), bottom+18, "middle", fmt.Sprintf("%gx", load))
	}
	for _, c := range curves {
		var points []string
		for i, m := range c.points {
			px, py := x(chartLoads[i]), y(value(m))
			points = append(points, fmt.Sprintf("%.1f,%.1f", px, py))
			fmt.Fprintf(svg, `<circle cx="%.1f" cy="%.1f" r="3" fill="%s"/>`+"\n", px, py, c.colour)
		}
		fmt.Fprintf(svg, `<polyline points="%s" fill="none" stroke="%s" stroke-width="2" stroke-dasharray="%s"/>`+"\n", strings.Join(points, " "), c.colour, c.dashes)
	}
}
