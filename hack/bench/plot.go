package main

import (
	"fmt"
	"strings"
)

// targets are the speedups that the project aims for, by step.
var targets = []float64{2, 10, 10, 5}

// draw returns an SVG with a panel for each step, and in it a bar for each workload.
func draw(compared []comparison) string {
	const left, top, panel, bar, longest = 190, 62, 175, 24, 120.0
	var svg strings.Builder
	bottom := top + bar*len(compared)
	text := func(x, y int, attributes, content string) {
		fmt.Fprintf(&svg, "<text x=\"%d\" y=\"%d\" %s>%s</text>\n", x, y, attributes, content)
	}
	fmt.Fprintf(&svg, "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%d\" font-family=\"sans-serif\" font-size=\"12\">\n", left+panel*len(steps), bottom+28)
	svg.WriteString("<rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n")
	text(10, 22, `font-size="14" font-weight="bold"`, "How many times faster channeld is than the faster of kubectl and Flux's library")
	for i, c := range compared {
		text(left-10, top+bar*i+13, `text-anchor="end"`, c.title)
	}
	for step, name := range steps {
		x, most := left+panel*step, targets[step]
		for _, c := range compared {
			most = max(most, c.speedup(step))
		}
		target := x + int(longest*targets[step]/most)
		text(x, top-12, `font-weight="bold"`, name)
		for i, c := range compared {
			width, colour := int(longest*c.speedup(step)/most), "#2a6fb0"
			if c.speedup(step) < targets[step] {
				colour = "#d98324"
			}
			fmt.Fprintf(&svg, "<rect x=\"%d\" y=\"%d\" width=\"%d\" height=\"18\" fill=\"%s\"/>\n", x, top+bar*i, width, colour)
			text(max(x+width, target)+5, top+bar*i+13, "", fmt.Sprintf("%.1fx", c.speedup(step)))
		}
		fmt.Fprintf(&svg, "<path d=\"M%d %dV%d\" stroke=\"black\" stroke-dasharray=\"3\"/>\n", target, top-4, bottom)
		text(target, bottom+16, `text-anchor="middle"`, fmt.Sprintf("target %.0fx", targets[step]))
	}
	return svg.String() + "</svg>\n"
}
