package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"channeld.io/channeld/internal/base/parallel"
	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/internal/testing/testcluster"
)

// A fault disturbs one request. kill ends the process that sent the request.
type fault func(rw http.ResponseWriter, r *http.Request, next http.Handler, kill func())

// deliver forwards a request to the API server and discards the reply. It does not forward a watch, which changes
// nothing and whose reply would never end.
func deliver(r *http.Request, next http.Handler) {
	if r.URL.Query().Has("watch") {
		return
	}
	next.ServeHTTP(httptest.NewRecorder(), r.WithContext(context.WithoutCancel(r.Context())))
}

type namedFault struct {
	name string
	fault
}

var faults = []namedFault{
	{"fail", func(rw http.ResponseWriter, r *http.Request, _ http.Handler, _ func()) {
		message := "injected"
		if body, _ := io.ReadAll(r.Body); r.Method == http.MethodPatch && strings.Contains(r.URL.Path, "/secrets/") {
			message = string(body) // A webhook may quote the object in this way.
		}
		refuse(rw, http.StatusInternalServerError, message)
	}},
	{"drop", func(_ http.ResponseWriter, r *http.Request, next http.Handler, _ func()) {
		deliver(r, next)
		panic(http.ErrAbortHandler)
	}},
	{"kill", func(_ http.ResponseWriter, r *http.Request, next http.Handler, kill func()) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		kill()
		deliver(r, next)
	}},
	{"delay", func(rw http.ResponseWriter, r *http.Request, next http.Handler, _ func()) {
		<-time.After(300 * time.Millisecond) // This delay is the fault: it lets other requests overtake this request.
		next.ServeHTTP(rw, r)
	}},
}

// runDisturbed runs a command whose nth request meets a fault. It returns the number of requests that the command
// sent.
func runDisturbed(w *world, n int, f fault, args ...string) int {
	w.t.Helper()
	defer func(direct string) { w.kubeconfig = direct }(w.kubeconfig)
	var requests atomic.Int64
	var p *process
	var started sync.WaitGroup
	started.Add(1)
	proxy := w.proxied()
	proxy.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		started.Wait()
		if requests.Add(1) == int64(n) {
			f(rw, r, next, p.kill)
		} else {
			next.ServeHTTP(rw, r)
		}
	})
	p = startProcess(w, newCommand(w, binary, args...))
	started.Done()
	p.wait()
	proxy.Server.Close() // waits for the requests that are under way
	// Another test covers the wait for the Lease of a killed process.
	if w.field(leaseRef, ".spec.holderIdentity") != "" {
		w.delete(leaseRef)
	}
	return int(requests.Load())
}

// faultPlan returns the faults that the nth request meets, each in a run of its own.
type faultPlan func(n int) []namedFault

// everyFault is the plan for -soak.
func everyFault(int) []namedFault { return faults }

// oneFault gives each request one of the first three faults.
func oneFault(n int) []namedFault { return faults[n%3 : n%3+1] }

// everyFourthRequest is oneFault for every fourth request, or everyFault with -soak.
func everyFourthRequest(n int) []namedFault {
	switch {
	case *soak:
		return everyFault(n)
	case n%4 == 0:
		return oneFault(n)
	}
	return nil
}

// eachFault calls play with no fault, which returns the number of requests. It then calls play in a subtest
// for each request and each fault that the plan has for that request.
func eachFault(t *testing.T, plan faultPlan, play func(t *testing.T, n int, f fault) int) {
	requests := play(t, 0, nil)
	var runs []func()
	for n := 1; n <= requests; n++ {
		for _, f := range plan(n) {
			runs = append(runs, func() {
				t.Run(fmt.Sprint(f.name, n), func(t *testing.T) { play(t, n, f.fault) })
			})
		}
	}
	// The subtests must not call t.Parallel: see ownCluster.
	parallel.Each(runs, 4, func(run func()) { run() })
	t.Logf("%d requests, %d disturbed runs", requests, len(runs))
}

// writeRevision writes the nth revision of the fault tests' source. Between revisions, objects change, move, are
// recreated, arrive in new kinds and namespaces, and leave. The large form also has a Namespace and a CRD, whose
// guards list every kind.
func writeRevision(w *world, n int, large bool) {
	w.t.Helper()
	w.remove(".")
	moving := configMap("moving")
	core := []string{
		anchor,
		secret("a", fmt.Sprintf("stringData: {a: %s%d}", marked, n)),
		binding("a", []string{"view", "edit", "view"}[n]),
	}
	switch n {
	case 0:
		w.write("old.yaml", moving, account("old"), service("old", "clusterIP: None"))
		if large {
			w.write("large.yaml", namespace("$NS-inner"), widgets, widget("a, namespace: $NS-inner"))
		}
	case 1:
		w.write("new.yaml", moving, deployment("new", "", ""), configMap("far, namespace: $NS-state"))
	case 2:
		core = append(core, moving)
	}
	w.write("core.yaml", core...)
}

// describeState describes everything that a fault test can have left in the cluster. It leaves out the world's name, so
// that the states of two worlds can be compared.
func describeState(w *world, large bool) (lines []string) {
	w.t.Helper()
	for _, kind := range []string{"ConfigMap", "Secret", "RoleBinding", "ServiceAccount", "Service", "Deployment"} {
		for _, live := range slices.Concat(w.list(kind, "$NS", ""), w.list(kind, "$NS-state", "channeld.io/channel")) {
			line := fmt.Sprint(kind, " ", live.GetName(), live.GetLabels(), live.GetAnnotations(),
				live.Object["data"], live.Object["roleRef"])
			lines = append(lines, line)
		}
	}
	lines = append(lines, fmt.Sprint("large: ", isAlive(w, "Namespace/$NS-inner"), large && isAlive(w, widgetsRef)))
	if text := w.field(recordRef, ".data.state"); text != "" {
		var recorded record.State
		must(w.t, json.Unmarshal([]byte(text), &recorded))
		// It is a matter of chance how far the server had got with deleting the CRD when the record was written.
		delete(recorded.Addons, "large")
		problems := slices.DeleteFunc(recorded.Problems, func(p record.Problem) bool {
			return p.Addon == "large" && p.Type == "terminating"
		})
		for name, addon := range recorded.Addons {
			lines = append(lines, fmt.Sprint("addon ", name, addon.Kinds, addon.Phase, recorded.Brakes, problems))
		}
		output{w: w, text: text}.keepsSecrets()
	}
	eventsOf(w).keepsSecrets()
	for i := range lines {
		lines[i] = strings.ReplaceAll(lines[i], w.name, "NS")
	}
	slices.Sort(lines)
	return lines
}

// story is an operation that faults disturb, with the steps before and after it.
type story struct {
	name string
	// installed is the revision that is installed first, or -1 for none. during is the revision of the disturbed
	// operation, and after is the revision of the undisturbed run that follows.
	installed, during, after int
	uninstall, large         bool
	// short is set if the story is also played without -soak.
	short bool
}

// play returns the state at the end, and the number of requests of the operation.
func (s story) play(w *world, n int, f fault) ([]string, int) {
	w.t.Helper()
	w.apply("somebody", configMap("foreign"))
	lasting := []string{"ConfigMap/foreign"}
	if s.installed >= 0 {
		writeRevision(w, s.installed, s.large)
		w.sync(0)
	}
	// An interrupted install may have created only objects that the next revision lacks. A brake then takes the next
	// revision for a wholly new source.
	command := []string{"sync", w.dir, fmt.Sprint("--allow-mass-prune=", s.installed < 0)}
	if s.uninstall {
		command = []string{"uninstall", "--all", "--channel", "$NS"}
	} else if s.installed >= 0 {
		lasting = append(lasting, "ConfigMap/anchor", "ConfigMap/moving", "Secret/a")
	}
	uids := func() (all string) {
		for _, ref := range lasting {
			all += w.uid(ref)
		}
		return all
	}
	before := uids()
	writeRevision(w, s.during, s.large)
	requests := runDisturbed(w, n, f, command...)
	writeRevision(w, s.after, s.large)
	w.channeld(0, command...)
	equal(w.t, "the UIDs of what is declared throughout, or foreign", uids(), before)
	return describeState(w, s.large), requests
}

func TestAFaultAtTheNthRequestLeavesNoTrace(t *testing.T) {
	t.Parallel()
	for _, s := range []story{
		{name: "install", installed: -1},
		{name: "install and a new commit", installed: -1, during: 1, after: 2, short: true},
		{name: "upgrade", during: 1, after: 1},
		{name: "upgrade and a new commit", during: 1, after: 2, short: true},
		{name: "uninstall", uninstall: true, short: true},
		{name: "large install", installed: -1, large: true},
		{name: "large upgrade", during: 1, after: 2, large: true},
	} {
		t.Run(s.name, func(t *testing.T) {
			if !*soak && !s.short {
				t.Skip("only with -soak")
			}
			t.Parallel()
			s.playWithFaults(t)
		})
	}
}

// playWithFaults checks that each disturbed run ends in the same state as the run with no fault.
func (s story) playWithFaults(t *testing.T) {
	cluster, plan := ownCluster(t, testcluster.Options{}), oneFault
	if *soak && !s.large {
		plan = everyFault
	}
	var want []string
	eachFault(t, plan, func(t *testing.T, n int, f fault) int {
		w := worldIn(t, cluster)
		got, requests := s.play(w, n, f)
		if f == nil {
			want = got
		} else if !cmp.Equal(want, got) {
			t.Error(cmp.Diff(want, got))
		}
		if s.large {
			w.delete(widgetsRef)
		}
		return requests
	})
}
