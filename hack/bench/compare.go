package main

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
)

type cell struct {
	tool string
	step int
}

// comparison holds the medians of one workload.
type comparison struct {
	workload
	medians map[cell]sample
}

func medianOf(samples []sample) sample {
	var times []time.Duration
	var requests, memories []int
	for _, s := range samples {
		times, requests, memories = append(times, s.took), append(requests, s.requests), append(memories, s.memory)
	}
	return sample{median(times), median(requests), median(memories)}
}

// compare measures the tools in turn, so that a period in which the machine is slow affects them all alike.
func compare(ctx context.Context, w workload) comparison {
	samples := map[cell][]sample{}
	for run := range cmp.Or(w.runs, *runs) {
		for _, t := range tools {
			if !slices.Contains(strings.Split(*only, ","), t.name) {
				continue
			}
			log.Printf("%s, run %d: %s", w.title, run+1, t.title)
			withRig(ctx, w.latency, func(r *rig) {
				for step, tree := range w.trees {
					if run > 0 && t.name == "kubectl" && outclassed(samples, step) {
						continue
					}
					if action := t.prepare(ctx, r, tree, step); action != nil {
						time.Sleep(settling) // The server needs time to finish the previous step and its check.
						samples[cell{t.name, step}] = append(samples[cell{t.name, step}], r.measure(action))
						r.verify(ctx, w, step)
					}
				}
			})
		}
	}
	c := comparison{w, map[cell]sample{}}
	for key, all := range samples {
		c.medians[key] = medianOf(all)
	}
	c.print()
	return c
}

// outclassed reports whether kubectl was so slow in a step after the install that more runs could not make kubectl
// the fastest peer.
func outclassed(samples map[cell][]sample, step int) bool {
	own, other := samples[cell{"kubectl", step}], samples[cell{"flux", step}]
	return step > 0 && len(own) > 0 && len(other) > 0 && own[0].took > max(10*time.Second, other[0].took*3/2)
}

// verify checks that the cluster has the objects that the step declares, and none of the objects that the step
// dropped.
func (r *rig) verify(ctx context.Context, w workload, step int) {
	r.admin.Forget()
	wanted, present, listed := sets.New[manifest.ID](), sets.New[manifest.ID](), sets.New[schema.GroupKind]()
	for _, d := range declared(ctx, w.trees[step]) {
		wanted.Insert(d.ID)
	}
	for _, d := range declared(ctx, w.trees[0]) {
		if !listed.Has(d.GroupKind()) {
			listed.Insert(d.GroupKind())
			for _, object := range must(r.admin.List(ctx, cluster.Query{Kind: d.GroupKind()})) {
				if !object.Terminating {
					present.Insert(object.ID)
				}
			}
		}
		if present.Has(d.ID) != wanted.Has(d.ID) {
			panic(fmt.Sprintf("after %q, %s is present: %t", steps[step], d.ID, present.Has(d.ID)))
		}
	}
	changed := must(r.admin.Core.ConfigMaps(w.changed.Namespace).Get(ctx, w.changed.Name, metav1.GetOptions{}))
	if want := []string{"one", "one", "two", "two"}[step]; changed.Data["value"] != want {
		panic(fmt.Sprintf("after %q, %s has the wrong value", steps[step], w.changed))
	}
}

// speedup returns how many times faster channeld is than the fastest peer, or 0.
func (c comparison) speedup(step int) float64 {
	var fastest time.Duration
	for _, peer := range []string{"kubectl", "flux"} {
		if s, ran := c.medians[cell{peer, step}]; ran && (fastest == 0 || s.took < fastest) {
			fastest = s.took
		}
	}
	return float64(fastest) / float64(max(1, c.medians[cell{"channeld", step}].took))
}

func (c comparison) print() {
	table(c.title, slices.Concat([]string{""}, steps, []string{"peak memory"})...)
	for _, t := range tools {
		cells, memory := []string{t.title}, 0
		for step := range steps {
			text := ""
			if s, ran := c.medians[cell{t.name, step}]; ran {
				text, memory = fmt.Sprintf("%.2f (%d)", s.took.Seconds(), s.requests), max(memory, s.memory)
			}
			cells = append(cells, text)
		}
		row(append(cells, mebibytes(memory))...)
	}
	ratios := []string{"fastest peer / channeld"}
	for step := range steps {
		ratios = append(ratios, fmt.Sprintf("**%.1fx**", c.speedup(step)))
	}
	row(append(ratios, "")...)
	if bare, ran := c.medians[cell{"bare", 0}]; ran {
		ratio := float64(c.medians[cell{"channeld", 0}].took) / float64(bare.took)
		row("channeld / bare applies", fmt.Sprintf("**%.2fx**", ratio), "", "", "", "")
	}
}
