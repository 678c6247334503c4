package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"channeld.io/channeld/internal/base/parallel"
	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/internal/report/status"
	"channeld.io/channeld/internal/testing/testcluster"
)

// fleetAt writes one version of three addons: an addon with rollback, a chart with hooks, and a plain addon. Each
// has an object that only this version has. image is what the addon with rollback runs.
func fleetAt(w *world, version int, image string) {
	data, only := fmt.Sprintf("data: {version: '%d'}", version), fmt.Sprint("-of-", version)
	w.write("app.yaml",
		configMap("app"+annotatedAs, data),
		secret("app"+only),
		workload("Deployment", "app", image, ""))
	w.chart("chart", "",
		configMap("main", data),
		configMap("chart"+only),
		namedJob(asHook("before", "pre-install,pre-upgrade", 0, ""), "completions: 0,"),
		namedJob(asHook("after", "post-install,post-upgrade", 0, "hook-succeeded"), "completions: 0,"))
	w.write("plain.yaml", configMap("plain", data), account("plain"+only))
}

// awaitFleetAt waits until the cluster has a version of the addons, and nothing of the earlier versions.
func awaitFleetAt(w *world, version int) {
	w.t.Helper()
	for _, name := range []string{"app", "main", "plain"} {
		w.awaitField("ConfigMap/"+name, ".data.version", fmt.Sprint(version))
	}
	for _, prefix := range []string{"Secret/app", "ConfigMap/chart", "ServiceAccount/plain"} {
		w.awaitPresent(fmt.Sprint(prefix, "-of-", version))
		for earlier := range version {
			w.awaitGone(fmt.Sprint(prefix, "-of-", earlier))
		}
	}
	w.channeld(0, "status", "--wait", "--good")
	w.eventually("no problem is left", func() bool { return len(w.status().Problems) == 0 })
}

// interferences happen while one of the daemon's requests is held up. Each returns the version that the source has
// afterwards.
var interferences = []struct {
	name string
	act  func(w *world) (version int)
}{
	{"commit", func(w *world) int {
		fleetAt(w, 3, testcluster.Works)
		return 3
	}},
	{"edit", func(w *world) int {
		for _, name := range []string{"app", "main", "plain"} {
			w.patch("kubectl-edit", "ConfigMap/"+name, `{"data":{"version":"edited"}}`)
		}
		return 2
	}},
	{"control", func(w *world) int {
		w.channeld(0, "suspend", "chart")
		w.channeld(0, "retry", "plain")
		w.channeld(0, "resync")
		w.channeld(0, "resume", "chart")
		return 2
	}},
}

// interleaving is one run of the story.
type interleaving struct {
	// nth is the request that is held up, counted from the commit of version 2. Zero holds up none.
	nth int
	// fails is set if that request then fails, and not only comes late.
	fails bool
	// bad is set if version 2 has to be rolled back.
	bad       bool
	interfere func(*world) int
}

// play returns the number of requests that version 2 took.
func (s interleaving) play(w *world) int {
	withPods(w)
	var counting atomic.Bool
	var requests atomic.Int64
	released, direct := make(chan struct{}), w.kubeconfig
	w.proxied().Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if counting.Load() && !strings.Contains(r.URL.Path, "/leases") && requests.Add(1) == int64(s.nth) {
			select {
			case <-released:
			case <-r.Context().Done():
			}
			if s.fails {
				refuse(rw, http.StatusInternalServerError, "injected")
				return
			}
		}
		next.ServeHTTP(rw, r)
	})
	fleetAt(w, 1, testcluster.Works)
	d := w.runBriskly()
	w.kubeconfig = direct // Only the daemon's requests are counted and held up.
	awaitFleetAt(w, 1)
	lasting, firstSecret := w.uid("Deployment/app")+w.uid("ConfigMap/main"), w.uid("Secret/app-of-1")

	counting.Store(true)
	fleetAt(w, 2, map[bool]string{false: testcluster.Works, true: testcluster.Crashes}[s.bad])
	isRolledBack := func() bool {
		return slices.ContainsFunc(w.status().Addons, func(a status.Addon) bool { return a.State == record.RolledBack })
	}
	// The number of requests varies from run to run, so the nth may never come.
	w.eventually("the request is held up, or the daemon is done", func() bool {
		if s.nth > 0 && requests.Load() >= int64(s.nth) {
			return true
		}
		othersAreDone := !isAlive(w, "ConfigMap/chart-of-1") && !isAlive(w, "ServiceAccount/plain-of-1")
		return othersAreDone && (!isAlive(w, "Secret/app-of-1") || s.bad && isRolledBack())
	})
	count := requests.Load()
	version := s.interfere(w)
	<-time.After(200 * time.Millisecond) // The delay itself lets everything overtake the request that can.
	close(released)

	if s.bad && version == 2 {
		w.eventually("the bad version is rolled back", isRolledBack)
		w.awaitField("ConfigMap/app", ".data.version", "1")
		equal(w.t, "the Secret that only the good version has", w.uid("Secret/app-of-1"), firstSecret)
		version = 3
		fleetAt(w, version, testcluster.Works)
	}
	awaitFleetAt(w, version)
	equal(w.t, "the UIDs of what is declared throughout", w.uid("Deployment/app")+w.uid("ConfigMap/main"), lasting)
	d.log().lacks("Stopped writing")
	return int(count)
}

// The checker of promises, which runs for every test, makes sure that no hook runs twice in any of these runs.
func TestTheDaemonConvergesWhateverOvertakesItsNthRequest(t *testing.T) {
	t.Parallel()
	var runs []func()
	for _, bad := range []bool{false, true} {
		requests, undisturbed := 0, interleaving{bad: bad, interfere: func(*world) int { return 2 }}
		t.Run(fmt.Sprint("bad=", bad), func(t *testing.T) { requests = undisturbed.play(worldIn(t, shared)) })
		// The short form takes every seventh request. The interferences and the failures take turns.
		step := map[bool]int{false: 7, true: 1}[*soak]
		for nth := step; nth <= requests; nth += step {
			interference := interferences[nth%len(interferences)]
			s := interleaving{nth: nth, fails: nth%2 == 0, bad: bad, interfere: interference.act}
			name := fmt.Sprintf("bad=%t %s at %d fails=%t", bad, interference.name, nth, s.fails)
			runs = append(runs, func() { t.Run(name, func(t *testing.T) { s.play(worldIn(t, shared)) }) })
		}
	}
	parallel.Each(runs, 4, func(run func()) { run() })
	t.Logf("%d disturbed runs", len(runs))
}
