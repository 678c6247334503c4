package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"channeld.io/channeld/internal/testing/promises"
)

func TestTheDaemonNoticesEditsAlsoInNewDirectories(t *testing.T) {
	w := newWorld(t)
	w.write("a.yaml", anchor)
	w.runBriskly("--interval", "1h").awaitLog(passFinished)
	w.write("new/deep/a.yaml", configMap("a"))
	w.awaitPresent("ConfigMap/a")
	must(t, os.WriteFile(filepath.Join(w.dir, "new/deep/a.yaml"), []byte(configMap("a", "data: {in: place}")), 0o600))
	w.awaitField("ConfigMap/a", ".data.in", "place")
	w.remove("new")
	w.awaitGone("ConfigMap/a")
}

func TestTheDaemonWaitsForItsSourceAndFollowsALinkSwap(t *testing.T) {
	w := newWorld(t)
	git := newPublisher(w)
	d := w.runOn(filepath.Join(git.link, "clusters", "$NS"), "--interval", "1h", "--prune-delay", "200ms")
	d.awaitLog("Waiting to start")
	d.get("/healthz").exits(http.StatusOK)
	d.get("/readyz").exits(http.StatusServiceUnavailable).has("source")

	overlay := "clusters/" + w.name + "/kustomization.yaml"
	git.publish(files{overlay: "resources: ["})
	w.eventually("a bad commit does not stop the rollout", func() bool { return d.get("/readyz").code == http.StatusOK })
	revision := func(base string) {
		git.publish(files{
			overlay:                   "resources: [../../base]",
			"base/kustomization.yaml": "resources: [a.yaml]",
			"base/a.yaml":             anchor + "---\n" + base,
		})
	}
	revision(configMap("one"))
	w.awaitPresent("ConfigMap/one")
	revision(configMap("two"))
	w.awaitGone("ConfigMap/one")

	// A base outside the source is watched too.
	writeFile(t, filepath.Join(git.link, "base/a.yaml"), anchor+"---\n"+configMap("three"))
	w.awaitPresent("ConfigMap/three")
}

func TestAConfigMapVolumeIsReadOnceAndEverySwapIsNoticed(t *testing.T) {
	w := newWorld(t)
	projectVolume(w, w.dir, files{"a.yaml": anchor, "b0.yaml": configMap("b0")})
	w.channeld(0, "validate", w.dir).has("2 addons, 2 objects")
	d := w.runBriskly("--interval", "1h")
	for i := 1; i <= 3; i++ {
		projectVolume(w, w.dir, files{"a.yaml": anchor, fmt.Sprintf("b%d.yaml", i): configMap(fmt.Sprint("b", i))})
		w.awaitPresent(fmt.Sprint("ConfigMap/b", i))
		w.awaitGone(fmt.Sprint("ConfigMap/b", i-1))
	}
	d.log().lacks(`"ERROR"`)
}

// serveSource publishes the world's directory over HTTP. While the returned pointer holds a handler, that handler
// answers the requests for files at the top of the directory.
func serveSource(w *world) (string, *atomic.Pointer[http.HandlerFunc]) {
	var fault atomic.Pointer[http.HandlerFunc]
	server := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		if handler := fault.Load(); handler != nil && strings.Count(r.URL.Path, "/") == 1 {
			(*handler)(rw, r)
		} else {
			http.FileServer(http.Dir(w.dir)).ServeHTTP(rw, r)
		}
	}))
	w.t.Cleanup(server.Close)
	return server.URL, &fault
}

func TestAURLThatFailsLeavesTheLastGoodState(t *testing.T) {
	w := newWorld(t)
	w.write("channel.yaml", channelFile("name: a, manifest: a/v1.yaml, prune: {auto: true}"))
	w.write("a/v1.yaml", anchor, configMap("a", "data: {a: ours}"))
	base, fault := serveSource(w)
	w.runOn(base+"/channel.yaml", "--interval", "100ms", "--prune-delay", "0s")
	w.awaitPresent("ConfigMap/a")
	for want, handler := range map[string]http.HandlerFunc{
		"404 Not Found": http.NotFound,
		"500 Internal Server Error": func(rw http.ResponseWriter, _ *http.Request) {
			rw.WriteHeader(http.StatusInternalServerError)
		},
		"429 Too Many Requests": func(rw http.ResponseWriter, _ *http.Request) { rw.WriteHeader(http.StatusTooManyRequests) },
		"unexpected EOF": func(rw http.ResponseWriter, _ *http.Request) {
			rw.Header().Set("Content-Length", "1000")
			fmt.Fprint(rw, "kind: Addons\n")
		},
	} {
		fault.Store(&handler)
		w.awaitStatus("channel.yaml: ", want)
		w.present("ConfigMap/a")
	}

	// Drift is still repaired while the server says nothing at all.
	asked, release := make(chan struct{}), make(chan struct{})
	tell := sync.OnceFunc(func() { close(asked) })
	fault.Store(new(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		tell()
		select {
		case <-release:
		case <-r.Context().Done():
		}
		panic(http.ErrAbortHandler)
	})))
	<-asked
	w.patch("kubectl-edit", "ConfigMap/a", `{"data":{"a":"theirs"}}`)
	w.awaitField("ConfigMap/a", ".data.a", "ours")
	fault.Store(nil)
	close(release)

	w.remove("a")
	w.awaitStatus("a/v1.yaml: the server answered 404")
	w.present("ConfigMap/a")

	// The manifest changes, and its entry in the channel file does not.
	w.write("a/v1.yaml", anchor, configMap("b"))
	w.awaitGone("ConfigMap/a")
	w.present("ConfigMap/b")
}

// stallAt delays the first request that matches until the returned function is called. It closes the returned
// channel when that request arrives.
func stallAt(w *world, match func(*http.Request) bool) (<-chan struct{}, func()) {
	arrived, released := make(chan struct{}), make(chan struct{})
	var stalled atomic.Bool
	w.proxied().Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if match(r) && stalled.CompareAndSwap(false, true) {
			close(arrived)
			select {
			case <-released:
			case <-r.Context().Done():
			}
		}
		next.ServeHTTP(rw, r)
	})
	return arrived, func() { close(released) }
}

func applyOf(name string) func(*http.Request) bool {
	return func(r *http.Request) bool {
		return r.Method == http.MethodPatch && strings.HasSuffix(r.URL.Path, "/"+name)
	}
}

func TestSIGHUPIsNeverLost(t *testing.T) {
	for name, match := range map[string]func(*http.Request) bool{
		"during start-up":         func(*http.Request) bool { return true },
		"in the middle of a pass": applyOf("anchor"),
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.breaksPromise(promises.DaemonRepeatsNoWrite, "each full pass applies again, after all signals were sent")
			w.write("a.yaml", anchor)
			arrived, release := stallAt(w, match)
			d := w.run()
			<-arrived
			for range 200 {
				d.signal(syscall.SIGHUP)
			}
			release()
			d.awaitLog(fullPass)
			d.stop()
			if count := d.count(fullPass); count > 3 {
				t.Fatalf("a storm of signals made %d full passes", count)
			}
		})
	}
}

func TestSIGTERMInTheMiddleOfAPassReleasesTheLease(t *testing.T) {
	w := newWorld(t)
	w.write("a.yaml", anchor)
	arrived, _ := stallAt(w, applyOf("anchor"))
	d := w.run()
	<-arrived
	d.stop()
	w.wantField(leaseRef, ".spec.holderIdentity", "")
}

func TestOnlyTheHolderOfTheLeaseWrites(t *testing.T) {
	w := newWorld(t)
	w.write("one/a.yaml", configMap("a", "data: {from: one}"))
	w.write("two/a.yaml", configMap("a", "data: {from: two}"))
	first := w.runOn(w.dir+"/one", "--channel", "$NS")
	first.awaitLog(passFinished)
	second := w.runOn(w.dir+"/two", "--channel", "$NS")
	second.awaitLog("Waiting for the Lease")
	second.get("/readyz").exits(http.StatusOK)
	second.get("/metrics").has("channeld_leader 0")
	w.channeld(1, "sync", w.dir+"/two", "--channel", "$NS").has(
		w.field(leaseRef, ".spec.holderIdentity")+" is running this channel",
		"resync",
	)
	w.wantField("ConfigMap/a", ".data.from", "one")

	first.kill()
	w.awaitField("ConfigMap/a", ".data.from", "two")
}

func TestSyncWaitsOutTheLeaseOfADaemonThatDied(t *testing.T) {
	w := newWorld(t)
	w.write("a.yaml", anchor)
	d := w.run()
	d.awaitLog(passFinished)
	d.kill()
	w.write("b.yaml", configMap("b"))
	w.sync(0).has("Waiting for the Lease", "1 created")
	w.channeld(0, "status").has("no daemon is alive")
}

func TestNothingIsWrittenWithoutTheLease(t *testing.T) {
	w := newWorld(t)
	w.write("a.yaml", configMap("a"), deployment("later", "", ""))
	var unreadable, stalling atomic.Bool
	unreadable.Store(true)
	stalling.Store(true)
	w.proxied().Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		switch {
		case strings.Contains(r.URL.Path, "/leases") && unreadable.Load():
			refuse(rw, http.StatusForbidden, "no Lease today")
		case applyOf("a")(r) && stalling.CompareAndSwap(true, false):
			// The Lease is lost in the middle of the pass.
			unreadable.Store(true)
			<-r.Context().Done()
		default:
			next.ServeHTTP(rw, r)
		}
	})
	w.sync(1).has("no Lease today")
	d := w.run()
	d.awaitLog("nothing is applied without it")
	w.deleted("ConfigMap/a", recordRef)

	unreadable.Store(false)
	d.awaitLog("Stopped writing")
	w.deleted("ConfigMap/a", "Deployment/later")
	unreadable.Store(false)
	w.awaitPresent("ConfigMap/a", "Deployment/later")
}

func TestTheEndpointsAreReadOnlyAndCount(t *testing.T) {
	w := newWorld(t)
	w.write("a.yaml", anchor, claim("data"))
	w.write(`odd "name".yaml`, configMap("odd", "data: {content: unseen}"))
	d := w.runBriskly()
	d.awaitLog(passFinished)
	w.write("a.yaml", anchor)
	w.eventually("the hold is counted", func() bool {
		return strings.Contains(d.get("/metrics").text, "channeld_held_deletes 1")
	})
	d.get("/metrics").has(
		`channeld_objects_total{action="created"} 3`,
		`channeld_addon_state{addon="odd \"name\"",state="Ready"} 1`,
		"channeld_leader 1", `channeld_api_requests_total{code="201",method="patch"} 3`).lacks(
		"unseen",
		"channeld_last_success_timestamp_seconds 0",
	)
	d.request(http.MethodPost, "/metrics").exits(http.StatusMethodNotAllowed)
	d.get("/debug/pprof/").exits(http.StatusNotFound)
	eventsOf(w).has("PruneHeld: addon a: PersistentVolumeClaim $NS/data may hold data")
}
