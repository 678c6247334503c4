// Bench times the real binary beside its peers, and prints Markdown.
// docs/performance.md gives the method.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

var (
	runs      = flag.Int("runs", 3, "how often to repeat each measurement")
	largeRuns = flag.Int("large-runs", 1, "the same at 10,000 objects, where one run takes minutes")
	parts     = flag.String("parts", "100,1000,10000,real,charts,remote,daemon,push,large-daemon,wide,growth",
		"what to measure")
	only  = flag.String("tools", "channeld,kubectl,flux,bare", "what to compare")
	input = flag.String("input", "", "of the part growth, only the inputs whose title has this `text`")
	plot  = flag.String("plot", "", "an SVG `file` to draw the comparison in")
)

func main() {
	flag.Parse()
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

// run returns the first error. Steps raise errors with check, because the benchmark cannot go on after an error.
func run() (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	scratch := must(os.MkdirTemp("", "channeld-bench-"))
	defer os.RemoveAll(scratch)
	defer func() {
		if fault := recover(); fault != nil {
			err = fmt.Errorf("%v", fault)
		}
	}()
	var compared []comparison
	for part := range strings.SplitSeq(*parts, ",") {
		dir := filepath.Join(scratch, part)
		switch part {
		case "daemon":
			measureDaemon(ctx, dir)
		case "push":
			measurePush(ctx, dir)
		case "large-daemon":
			measureLargeDaemon(ctx, dir)
		case "charts":
			measureCharts(ctx, dir)
		case "growth":
			measureGrowth(ctx, dir)
		case "wide":
			measureWide(ctx, dir)
		default:
			if w, found := workloadFor(ctx, part, dir); found {
				compared = append(compared, compare(ctx, w))
			}
		}
	}
	if *plot != "" {
		check(os.WriteFile(*plot, []byte(plotSVG(compared)), 0o600))
	}
	return nil
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func median[T int | time.Duration](values []T) T {
	return slices.Sorted(slices.Values(values))[len(values)/2]
}

func row(cells ...string) { fmt.Println("| " + strings.Join(cells, " | ") + " |") }

func table(title string, columns ...string) {
	fmt.Printf("\n### %s\n\n", title)
	row(columns...)
	row(slices.Repeat([]string{"---"}, len(columns))...)
}

func milliseconds(d time.Duration) string {
	return fmt.Sprintf("%d ms", d.Round(time.Millisecond).Milliseconds())
}
