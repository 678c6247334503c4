package main

import (
	"fmt"
	"strings"
)

// plotSVG returns an SVG with a panel for each step, and in it a bar for each workload.
func plotSVG(compared []comparison) string {
	const left, top, panel, bar, longest = 190, 62, 175, 24, 120.0
	var svg strings.Builder
	bottom := top + bar*len(compared)
	text := func(x, y int, attributes, content string) {
		fmt.Fprintf(&svg, "<text x=\"%d\" y=\"%d\" %s>%s</text>\n", x, y, attributes, content)
	}
	const opening = `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" ` +
		`font-family="sans-serif" font-size="12">`
	fmt.Fprintf(&svg, opening+"\n", left+panel*len(steps), bottom+28)
	svg.WriteString("<rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n")
	title := "How many times faster channeld is than the faster of kubectl and Flux's library"
	text(10, 22, `font-size="14" font-weight="bold"`, title)
	for i, c := range compared {
		text(left-10, top+bar*i+13, `text-anchor="end"`, c.title)
	}
	for step, name := range steps {
		x, most := left+panel*step, 0.0
		for _, c := range compared {
			most = max(most, c.speedup(step), c.targets[step])
		}
		text(x, top-12, `font-weight="bold"`, name)
		for i, c := range compared {
			width, colour := int(longest*c.speedup(step)/most), "#2a6fb0"
			target := x + int(longest*c.targets[step]/most)
			if c.speedup(step) < c.targets[step] {
				colour = "#d98324"
			}
			fmt.Fprintf(&svg, "<rect x=\"%d\" y=\"%d\" width=\"%d\" height=\"18\" fill=\"%s\"/>\n", x, top+bar*i, width, colour)
			fmt.Fprintf(&svg, "<path d=\"M%d %dv22\" stroke=\"black\" stroke-width=\"2\"/>\n", target, top+bar*i-2)
			text(max(x+width, target)+5, top+bar*i+13, "", fmt.Sprintf("%.1fx", c.speedup(step)))
		}
	}
	text(left, bottom+16, "", "A black line is the target. An orange bar falls short of it.")
	return svg.String() + "</svg>\n"
}
