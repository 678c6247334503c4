package main

import (
	"context"
	"fmt"
	"log"
	"path/filepath"
	"strings"
	"time"

	"channeld.io/channeld/internal/testing/corpus"
	"channeld.io/channeld/internal/testing/testcluster"
)

// measureCharts times channeld on real charts as one channel, and helm on the same charts one after the other.
func measureCharts(ctx context.Context, dir string) {
	charts, err := corpus.Charts()
	if err != nil {
		log.Print("skipping the charts: ", err)
		return
	}
	helm, values := must(testcluster.Helm.Path(ctx)), func(chart string) string {
		return filepath.Join(dir, filepath.Base(chart)+".yaml")
	}
	var entries []string
	for _, chart := range charts {
		write(values(chart), corpus.RequiredValues[filepath.Base(chart)])
		const entry = "{name: %s, helm: {chart: %q, namespace: %[1]s, valuesFiles: [%[1]s.yaml]}}"
		entries = append(entries, fmt.Sprintf(entry, filepath.Base(chart), chart))
	}
	addons := strings.Join(entries, ", ")
	write(dir+"/channel.yaml", "{kind: Addons, metadata: {name: bench}, spec: {addons: ["+addons+"]}}")

	withHelm := func(r *rig, verb string, flags ...string) (peak int) {
		for _, chart := range charts {
			name := filepath.Base(chart)
			args := append([]string{verb, name, chart, "-n", name, "-f", values(chart)}, flags...)
			peak = max(peak, r.execute(ctx, 0, helm, args...))
		}
		return peak
	}
	sync := func(r *rig) int { return r.execute(ctx, 0, channeld, "sync", dir+"/channel.yaml") }
	actions := map[string][]func(*rig) int{
		"helm": {
			func(r *rig) int { return withHelm(r, "install", "--create-namespace") },
			func(r *rig) int { return withHelm(r, "upgrade") },
		},
		"channeld": {sync, sync},
	}
	samples := map[cell][]sample{}
	for run := range *runs {
		for _, tool := range []string{"helm", "channeld"} {
			log.Printf("charts, run %d: %s", run+1, tool)
			withRigOf(ctx, testcluster.Options{Audit: true, Controllers: true}, 0, func(r *rig) {
				ctx, stop := context.WithCancel(ctx)
				defer stop()
				go r.FinishJobs(ctx)
				for step, action := range actions[tool] {
					time.Sleep(settling) // The controllers need time to finish the previous step.
					samples[cell{tool, step}] = append(samples[cell{tool, step}], r.measure(func() int { return action(r) }))
				}
			})
		}
	}
	printCharts(len(charts), samples)
}

func printCharts(count int, samples map[cell][]sample) {
	table(fmt.Sprintf("%d real charts", count), "", steps[0], steps[1])
	for _, tool := range []string{"helm", "channeld"} {
		cells := []string{tool}
		for step := range 2 {
			s := medianOf(samples[cell{tool, step}])
			cells = append(cells, fmt.Sprintf("%.2f (%d)", s.took.Seconds(), s.requests))
		}
		row(cells...)
	}
	ratios := []string{"helm / channeld"}
	for step := range 2 {
		byHelm, byChanneld := medianOf(samples[cell{"helm", step}]), medianOf(samples[cell{"channeld", step}])
		ratios = append(ratios, fmt.Sprintf("**%.1fx**", float64(byHelm.took)/float64(byChanneld.took)))
	}
	row(ratios...)
}
