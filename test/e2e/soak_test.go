package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

func (o output) metric(name string) float64 {
	o.w.t.Helper()
	match := regexp.MustCompile(`(?m)^` + name + ` (\S+)$`).FindStringSubmatch(o.has(name).text)
	value, err := strconv.ParseFloat(match[1], 64)
	must(o.w.t, err)
	return value
}

// fileWatches counts a process's inotify watches, and is 0 on other systems than Linux.
func (p *process) fileWatches() (count int) {
	descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fdinfo/*", p.command.Process.Pid))
	for _, descriptor := range descriptors {
		info, _ := os.ReadFile(descriptor) // it may have been closed since
		count += strings.Count(string(info), "inotify wd:")
	}
	return count
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

func TestSoakOfCommitsAndDriftLeaksNothing(t *testing.T) {
	w := newWorld(t)
	watches := countWatches(w)
	git := newPublisher(w)
	// Each commit changes objects, and replaces an addon by one of another name and kind.
	commit := func(n int) string {
		kind, name := []string{"ServiceAccount", "Secret", "LimitRange"}[n%3], fmt.Sprint("passing", n)
		tree := files{name + "/a.yaml": object("v1", kind, name)}
		for addon := range 10 {
			documents, _ := configMaps(fmt.Sprintf("a%d-", addon), 10)
			tree[fmt.Sprintf("addon%d/a.yaml", addon)] = strings.Join(documents, "---\n")
		}
		tree["hot.yaml"] = configMap("hot", fmt.Sprintf("data: {commit: c%d}", n)) + "---\n" +
			secret("hot", fmt.Sprintf("stringData: {a: %s%d}", marked, n))
		git.publish(tree)
		return kind + "/" + name
	}
	previous := commit(0)
	d := w.runOn(git.link, "--prune-delay", "0s", "-v", "0")
	d.awaitLog(passFinished)
	d.soak(24, watches, func(n int) {
		current := commit(n)
		w.awaitPresent(current)
		w.awaitGone(previous)
		previous = current
	})
}

func TestSoakOfFetchingAndRenderingLeaksNothing(t *testing.T) {
	t.Parallel()
	for name, start := range schemes {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			watches, recipient := countWatches(w), withKey(w)
			p := start(w)
			w.write("base/notes.txt", "The source is a folder of what is published.")
			w.chart("clusters/prod/charts/app", "",
				generatedPassword,
				templated("ConfigMap", "hot", "data:", "  commit: {{ .Values.commit }}"),
			)
			commit := func(n int) {
				w.write("clusters/prod/kustomization.yaml", fmt.Sprintf(`resources: [secret.yaml]
helmCharts: [{name: app, releaseName: app,
  valuesInline: {commit: '${LETTER}%d'}}]`, n))
				hot := secret("hot", fmt.Sprintf("stringData: {a: %s%d}", marked, n))
				encrypt(w, recipient, "clusters/prod/secret.yaml", hot, onlyData...)
				p.publish()
			}
			commit(0)
			d := w.runOn(p.source, append(p.args, "--channel", "$NS", "--var", "LETTER=c", "--interval", "500ms", "-v", "0")...)
			w.awaitField("ConfigMap/hot", ".data.commit", "c0")
			password := w.field("Secret/password", ".data.password")
			d.soak(8, watches, func(n int) {
				commit(n)
				w.awaitField("ConfigMap/hot", ".data.commit", fmt.Sprint("c", n))
			})
			w.wantField("Secret/password", ".data.password", password)
		})
	}
}

// countWatches returns a counter of the watches that are open.
func countWatches(w *world) *atomic.Int64 {
	var watches atomic.Int64
	w.proxied().Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.URL.Query().Get("watch") == "true" {
			watches.Add(1)
			defer watches.Add(-1)
		}
		next.ServeHTTP(rw, r)
	})
	return &watches
}

// soak makes commits, each of which changes the ConfigMap hot, and fails if the daemon's use of any resource has
// grown by the end. short is the number of commits without -soak.
func (p *process) soak(short int, watches *atomic.Int64, commit func(n int)) {
	w := p.w
	samples, commits := map[string][]float64{}, 0
	for began := time.Now(); commits < short || *soak && time.Since(began) < 30*time.Minute; {
		commits++
		commit(commits)
		w.patch("kubectl-edit", "ConfigMap/hot", `{"data":{"commit":"drifted"}}`)
		w.awaitField("ConfigMap/hot", ".data.commit", fmt.Sprint("c", commits))
		metrics := p.get("/metrics")
		metrics.keepsSecrets()
		for name, value := range map[string]float64{
			"goroutines": metrics.metric("go_goroutines"), "file descriptors": metrics.metric("process_open_fds"),
			"heap target in MiB": metrics.metric("go_memstats_next_gc_bytes") / (1 << 20),
			"resident MiB":       metrics.metric("process_resident_memory_bytes") / (1 << 20),
			"API watches":        float64(watches.Load()), "file watches": float64(p.fileWatches()),
		} {
			samples[name] = append(samples[name], value)
		}
	}
	w.t.Logf("%d commits and as many repairs", commits)
	for name, values := range samples {
		quarter := len(values) / 4
		early, late := median(values[quarter:2*quarter]), median(values[3*quarter:])
		w.t.Logf("%s: %.0f in the second quarter, %.0f in the last", name, early, late)
		// In the short form the heap has not reached its steady size.
		if late > early*1.1+3 && (*soak || !strings.Contains(name, "MiB")) {
			w.t.Errorf("%s grew", name)
		}
	}
}
