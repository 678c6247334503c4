package e2e

import (
	"cmp"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/internal/report/notify"
	"channeld.io/channeld/internal/testing/testcluster"
	"channeld.io/channeld/internal/testing/testremote"
)

// withPods plays the kubelet for the world's Pods. A Pod's image decides whether the Pod works.
func withPods(w *world) *world {
	go w.cluster.RunPods(w.t.Context(), w.name)
	return w
}

// workload returns a workload whose Pods run an image. spec is more fields of its spec, and ends in a comma.
func workload(kind, name, image, spec string) string {
	app, _, _ := strings.Cut(name, ",")
	return object("apps/v1", kind, name,
		"spec: {"+spec+" selector: {matchLabels: {app: "+app+"}}, template: {metadata: {labels: {app: "+app+"}}, "+
			"spec: {containers: [{name: c, image: '"+image+"'}], volumes: [{name: config, configMap: {name: config}}]}}}")
}

const (
	imageOf     = ".spec.template.spec.containers[0].image"
	quickTrial  = "--rollback-after=1s"
	annotatedAs = ", annotations: {channeld.io/rollback-after: 2s}"
)

func rollbackOf(w *world, addon string) *record.Rollback {
	w.t.Helper()
	state, err := (&record.Store{Connection: w.admin, Namespace: w.name + "-state", Channel: w.name}).Load(w.t.Context())
	must(w.t, err)
	return cmp.Or(cmp.Or(state, &record.State{}).Addons[addon], &record.Addon{}).Rollback
}

// awaitGood waits until an addon has count good contents, and no content on trial.
func awaitGood(w *world, addon string, count int) {
	w.t.Helper()
	w.eventually("addon "+addon+" is good", func() bool {
		r := rollbackOf(w, addon)
		return r != nil && r.Trial == nil && len(r.Good) == count
	})
}

// syncUntilGood runs sync until the addon app and the other named addons are good. The world must have no daemon.
func syncUntilGood(w *world, others ...string) {
	w.t.Helper()
	w.eventually("the addons are good", func() bool {
		w.sync(0, quickTrial)
		return !slices.ContainsFunc(append(others, "app"), func(addon string) bool { return rollbackOf(w, addon).OnTrial() })
	})
}

func keptSecrets(w *world) (names []string) {
	for _, secret := range w.list("Secret", w.name+"-state", "channeld.io/kept") {
		names = append(names, "Secret/$NS-state/"+secret.GetName())
	}
	return names
}

func TestABadCommitIsRolledBackWithNoSourceAfterAKillAndStaysSoUntilItsFix(t *testing.T) {
	w := withPods(newWorld(t))
	repository := testremote.NewRepository(t, w.dir)
	server := testremote.Serve(t, repository.Handler())
	publish := func(config string, more ...string) string {
		dns := workload("Deployment", "dns", testcluster.ReadsConfig, "")
		w.write("dns.yaml", append(more, configMap("config"+annotatedAs, "data: {"+config+"}"), dns)...)
		return repository.Commit()
	}
	start := func() *process {
		source := "http://" + server.Host + "/fleet.git"
		return w.runOn(source, "--channel", "$NS", "--interval", "200ms", "--prune-delay", "200ms")
	}
	w.write("other.yaml", configMap("other"))
	good := publish("zone: one", configMap("old"))
	d := start()
	awaitGood(w, "dns", 1)

	bad := publish(testcluster.BrokenKey+": 'yes'", configMap("added"))
	w.awaitPresent("ConfigMap/added")
	w.awaitField("ConfigMap/config", ".data.broken", "yes")
	server.Set(testremote.Down)
	d.kill()
	w.delete(leaseRef) // it would only expire
	w.awaitField("Deployment/dns", ".status.unavailableReplicas", "1")
	d = start()

	w.awaitStatus("RolledBack", "back at revision "+good[:12]+" from "+bad[:12], "CrashLoopBackOff", "channeld retry dns")
	w.awaitField("Deployment/dns", ".status.availableReplicas", "1")
	w.awaitGone("ConfigMap/added")
	w.present("ConfigMap/old", "ConfigMap/other")
	eventsOf(w).has("RolledBack")

	// The addon stays rolled back when the source is back, across a restart, and when drift is repaired.
	d.stop()
	server.Set(testremote.Up)
	d = start()
	d.awaitLog(passFinished)
	d.resync()
	w.patch("kubectl-patch", "ConfigMap/config", `{"data":{"zone":"edited"}}`)
	w.awaitField("ConfigMap/config", ".data", `{"zone":"one"}`)
	w.channeld(1, "status", "--wait", "--revision", bad).has("addon dns is RolledBack")
	d.log().lacks(`"action":"updated"`, `"action":"created"`)

	fix := publish("zone: two")
	awaitRevision(w, fix, "--good")
	equal(t, "whether it is on trial", rollbackOf(w, "dns").OnTrial(), false)
	w.awaitGone("ConfigMap/old")
	awaitGood(w, "dns", 2)
	w.eventually("only the good contents are kept", func() bool { return len(keptSecrets(w)) == 2 })

	var history []record.Revision
	must(t, json.Unmarshal([]byte(w.channeld(0, "history", "dns", "-o", "json").stdout), &history))
	var ends []string
	for _, revision := range history {
		ends = append(ends, fmt.Sprint(revision.ID, " ", revision.Addons[0].State))
	}
	equal(t, "the history", fmt.Sprint(ends), fmt.Sprint([]string{fix + " Ready", bad + " RolledBack", good + " Ready"}))
	w.channeld(0, "history").has("1 deleted: ConfigMap $NS/config, ConfigMap $NS/old", "made no progress for 2s")
}

func TestSyncRollsBackAndExitsWithOneAndRetryAppliesWhatDiffShows(t *testing.T) {
	w := withPods(newWorld(t))
	w.write("app.yaml", workload("Deployment", "app", "works:1", ""), secret("key", "stringData: {a: one}"))
	w.write("user.yaml", configMap("user, annotations: {channeld.io/depends-on: app}"))
	w.write("other.yaml", configMap("other"))
	syncUntilGood(w, "user", "other")
	w.writesNothing(func() { w.sync(0, quickTrial) })

	w.write("app.yaml",
		workload("Deployment", "app", "mistyped", ""),
		secret("key", "stringData: {a: "+marked+"}"),
		secret("new"),
		claim("data"),
	)
	w.write("user.yaml", configMap("user, annotations: {channeld.io/depends-on: app}", "data: {a: b}"))
	w.write("other.yaml", configMap("other", "data: {a: b}"))
	w.sync(1, quickTrial).has("rolled-back: addon app", "waits for addon app: it is rolled back")
	w.wantField("Deployment/app", imageOf, "works:1")
	w.wantField("ConfigMap/other", ".data.a", "b")
	w.wantField("ConfigMap/user", ".data", "")
	wantSecret(w, "key", "a", marked)
	w.present("Secret/new", "PersistentVolumeClaim/data")

	// Leaving out the flag does not bring the bad content back either.
	w.sync(1).has("1 addon rolled back").lacks("updated")
	w.channeld(1, "diff", w.dir).has("+      - image: mistyped", "what channeld retry would apply")
	w.channeld(0, "retry", "app")
	w.sync(1, quickTrial).has("updated: Deployment $NS/app", "rolled-back: addon app")

	w.try("uninstall", "--all")
	equal(t, "the kept contents", len(keptSecrets(w)), 0)
}

func TestARollbackKeepsTheObjectsThatWereHeldForIt(t *testing.T) {
	w := withPods(newWorld(t))
	w.write("app.yaml", workload("Deployment", "app", "works", ""), secret("tls"), service("old", "clusterIP: None"))
	syncUntilGood(w)
	before := w.uid("Secret/tls") + w.uid("Service/old")

	w.write("app.yaml", workload("Deployment", "app", "crashes", ""))
	w.sync(1, quickTrial).has("rolled-back: addon app").lacks("deleted")
	equal(t, "the UIDs of what was pending", w.uid("Secret/tls")+w.uid("Service/old"), before)
}

func TestNoChangeOfAnAddonIsAppliedIfOneIsInvalid(t *testing.T) {
	w := withPods(newWorld(t))
	w.write("app.yaml", configMap("a", "data: {a: one}"), configMap("old"), job("", "works:1"))
	syncUntilGood(w)

	for _, invalid := range []string{service("web", "ports: [{port: 99999}]"), service("web", "prots: []")} {
		w.write("app.yaml", configMap("a", "data: {a: two}"), invalid, job("", "works:2"))
		w.sync(1, quickTrial).has("failed: app.yaml", "Service $NS/web", "another change of its addon fails its dry run")
		w.wantField("ConfigMap/a", ".data.a", "one")
		w.present("ConfigMap/old")
	}

	// A dry run cannot check an object that is recreated, or that needs a new CRD or Namespace.
	w.write("app.yaml",
		configMap("a", "data: {a: two}"),
		job("", "works:2"),
		widgets,
		widget("w"),
		namespace("$NS-new"),
		configMap("b, namespace: $NS-new"),
	)
	w.sync(0, "--rollback-after=1h").has(
		"recreated: Job",
		"created: Widget",
		"pending: ConfigMap $NS/old stays for a rollback until its addon has been healthy for 1h",
	)
}

func TestAnAddonThatMayHaveMigratedDataIsRolledBackOnlyOnRequest(t *testing.T) {
	t.Parallel()
	mounting := func(image string) string {
		app := workload("Deployment", "app", image, "")
		return strings.Replace(app, "configMap: {name: config}", "persistentVolumeClaim: {claimName: data}", 1)
	}
	for reason, content := range map[string]func(image string) []string{
		"it runs Job": func(image string) []string {
			return []string{workload("Deployment", "app", image, ""), job("", "works:"+image[:1])}
		},
		"which mounts a claim": func(image string) []string { return []string{mounting(image)} },
	} {
		t.Run(reason, func(t *testing.T) {
			w := withPods(newWorld(t))
			w.write("app.yaml", content("works")...)
			w.write("other.yaml", configMap("other"))
			syncUntilGood(w)
			w.write("app.yaml", content("crashes")...)
			w.sync(1, quickTrial).has("addon app is not rolled back", reason, "channeld rollback app")
			w.awaitStatus("Degraded")
			w.wantField("Deployment/app", imageOf, "crashes")

			// This works without a daemon and without the source.
			w.channeld(0, "rollback", "app").has("updated: Deployment $NS/app").lacks("Job", "other")
			w.wantField("Deployment/app", imageOf, "works")
			w.channeld(1, "rollback", "app").has("no good content before")
			w.awaitStatus("RolledBack")

			w.write("app.yaml", append(content("crashes:2"), configMap("a, annotations: {channeld.io/migrates: 'false'}"))...)
			w.sync(1, quickTrial).has("rolled-back: addon app")
			w.wantField("Deployment/app", imageOf, "works")
		})
	}
}

func TestAPersonRollsAGoodContentBackThroughTheDaemon(t *testing.T) {
	w := newWorld(t)
	// No Secret holds this much, however it is compressed.
	var large []string
	for i := range 3 {
		noise := make([]byte, 500_000)
		_, _ = rand.Read(noise)
		encoded := base64.StdEncoding.EncodeToString(noise)
		large = append(large, configMap(fmt.Sprint("large", i), "binaryData: {a: "+encoded+"}"))
	}
	w.write("app.yaml", append(large, configMap("a"+annotatedAs, "data: {a: one}"))...)
	w.write("plain.yaml", configMap("moved"), anchor)
	w.runBriskly()
	awaitGood(w, "app", 1)
	w.channeld(1, "rollback", "plain").has("--rollback-after")
	moved := w.uid("ConfigMap/moved")

	w.write("app.yaml", configMap("a"+annotatedAs, "data: {a: two}"), configMap("moved"), configMap("added"))
	w.write("plain.yaml", anchor)
	w.awaitGone("ConfigMap/large0")
	awaitGood(w, "app", 2)
	w.channeld(0, "rollback", "app")
	w.awaitField("ConfigMap/a", ".data.a", "one")
	w.awaitPresent("ConfigMap/large0", "ConfigMap/large2")
	w.awaitGone("ConfigMap/added")
	equal(t, "what was there before it moved in", w.uid("ConfigMap/moved"), moved)

	w.channeld(0, "retry", "app")
	w.awaitField("ConfigMap/a", ".data.a", "two")
	w.channeld(0, "status", "--wait")
}

func TestNothingIsRolledBackToLostObjectsOrFromAFirstInstall(t *testing.T) {
	w := withPods(newWorld(t))
	w.write("app.yaml", workload("Deployment", "app", "crashes", ""))
	w.sync(0, quickTrial).has("never had a good content")
	w.write("app.yaml", workload("Deployment", "app", "works", ""))
	syncUntilGood(w)

	w.patch("test", keptSecrets(w)[0], `{"data":{"part":"AAAA"}}`)
	w.write("app.yaml", workload("Deployment", "app", "crashes", ""))
	w.sync(1, quickTrial).has("is not rolled back", "missing or damaged")
	w.channeld(1, "rollback", "app").has("missing or damaged")
	w.wantField("Deployment/app", imageOf, "crashes")
}

func TestBadContentIsRolledBackThoughItsSuccessorIsBrokenOrInvalid(t *testing.T) {
	t.Parallel()
	successors := map[string]string{"broken": "kind: [", "invalid": service("web", "ports: [{port: 99999}]")}
	for name, successor := range successors {
		t.Run(name, func(t *testing.T) {
			w := withPods(newWorld(t))
			w.write("app.yaml", workload("Deployment", "app", "works", ""))
			w.run("--rollback-after=3s")
			awaitGood(w, "app", 1)
			w.write("app.yaml", workload("Deployment", "app", "crashes", ""))
			w.awaitField("Deployment/app", imageOf, "crashes")
			w.write("app.yaml", workload("Deployment", "app", "crashes", ""), successor)
			w.awaitField("Deployment/app", imageOf, "works")
			w.awaitStatus("RolledBack")
		})
	}
}

func TestARolledBackStatefulSetGetsPastItsBrokenPodAndAChartRunsNoHook(t *testing.T) {
	w := withPods(newWorld(t))
	set := strings.ReplaceAll(workload("StatefulSet", "db", "IMAGE", "serviceName: db,"), "IMAGE", "{{ .Values.image }}")
	w.chart("app", "annotations: {channeld.io/rollback-after: 2s, channeld.io/migrates: 'false'}", set,
		namedJob(asHook("migrate", "pre-install,pre-upgrade", 0, ""), "completions: 0,"))
	w.write("app/values.yaml", "image: works")
	w.run()
	awaitGood(w, "app", 1)

	w.write("app/values.yaml", "image: crashes")
	w.awaitField("Pod/db-0", ".spec.containers[0].image", "crashes")
	hook := w.uid("Job/migrate")
	w.awaitStatus("RolledBack")
	w.awaitField("Pod/db-0", ".spec.containers[0].image", "works")
	w.awaitField("StatefulSet/db", ".status.readyReplicas", "1")
	equal(t, "the hook's Job", w.uid("Job/migrate"), hook)
}

func TestALostNodeIsNotTakenForIllHealth(t *testing.T) {
	w := newWorldAlone(t, testcluster.Options{Controllers: true})
	for _, node := range []string{"up", "lost"} {
		w.apply("kubelet", object("v1", "Node", node))
		w.patch("kubelet", "Node/"+node, `{"status":{"conditions":[{"type":"Ready","status":"True"}]}}`, "status")
	}
	withPods(w)
	tolerant := func(image string) string {
		agent := workload("DaemonSet", "agent", image, "updateStrategy: {rollingUpdate: {maxUnavailable: 2}},")
		return strings.Replace(agent, "spec: {containers", "spec: {tolerations: [{operator: Exists}], containers", 1)
	}
	w.write("app.yaml", tolerant("works:1"))
	d := w.run("--rollback-after=2s")
	awaitGood(w, "app", 1)

	w.patch("kubelet", "Node/lost", `{"status":{"conditions":[{"type":"Ready","status":"Unknown"}]}}`, "status")
	w.write("app.yaml", tolerant("works:2"))
	awaitGood(w, "app", 2)
	w.wantField("DaemonSet/agent", ".status.numberReady", "1")

	d.log().lacks("rolled-back")

	w.write("app.yaml", tolerant("crashes"))
	w.awaitStatus("RolledBack")
}

func TestAnOutageOfTheAPIServerIsNotTakenForIllHealth(t *testing.T) {
	w := withPods(newWorld(t))
	w.apply("test", configMap("config", "data: {broken: 'yes'}"))
	w.write("app.yaml", workload("Deployment", "app", "works", ""))
	syncUntilGood(w)
	proxy, down := w.proxied(), atomic.Bool{}
	proxy.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if down.Load() {
			refuse(rw, http.StatusServiceUnavailable, "down")
		} else {
			next.ServeHTTP(rw, r)
		}
	})
	w.write("app.yaml", workload("Deployment", "app", testcluster.ReadsConfig, ""))
	d := w.run("--rollback-after=6s")
	d.awaitLog("is not ready: Available: 0/1")

	// The addon is unhealthy when the outage begins, and the outage lasts longer than a trial.
	down.Store(true)
	proxy.CloseClientConnections()
	d.awaitLog("Stopped writing")
	w.patch("test", "ConfigMap/config", `{"data":null}`)
	w.awaitField("Deployment/app", ".status.availableReplicas", "1")
	down.Store(false)
	awaitGood(w, "app", 2)
	d.log().lacks("rolled-back")
}

func TestABadCommitIsRolledBackThoughItLosesTheSetting(t *testing.T) {
	w := withPods(newWorld(t))
	w.write("app.yaml", configMap("settings"+annotatedAs), workload("Deployment", "app", "works", ""))
	syncUntilGood(w)
	w.write("app.yaml", workload("Deployment", "app", "crashes", ""))
	w.sync(1).has("rolled-back: addon app")
	w.present("ConfigMap/settings")

	w.write("app.yaml", workload("Deployment", "app", "works:2", ""))
	w.eventually("rollback ends with the next good content", func() bool {
		return w.sync(0).code == 0 && rollbackOf(w, "app") == nil
	})
	w.deleted("ConfigMap/settings")
	equal(t, "the kept contents", len(keptSecrets(w)), 0)
}

func TestNobodyRollsBackToAContentWhoseSecretIsGone(t *testing.T) {
	w := withPods(newWorld(t))
	for _, name := range []string{"one", "two"} {
		app := workload("Deployment", "app", "works", "")
		w.write("app.yaml",
			secret(name),
			strings.Replace(app, "configMap: {name: config}", "secret: {secretName: "+name+"}", 1),
		)
		syncUntilGood(w)
	}
	w.deleted("Secret/one")
	w.channeld(1, "rollback", "app").has("needs Secret $NS/one", "revert the commit")
}

func TestSuspendingAnUnhealthyAddonLetsNoDependentThrough(t *testing.T) {
	w := withPods(newWorld(t))
	w.write("app.yaml", workload("Deployment", "app", "crashes", ""))
	w.write("user.yaml", configMap("user, annotations: {channeld.io/depends-on: app}"))
	w.sync(1, "--timeout=1s")
	w.channeld(0, "suspend", "app")
	w.sync(1, "--timeout=1s").has("waits for addon app: Deployment $NS/app is suspended, and not ready")
	w.deleted("ConfigMap/user")
}

func TestASourceThatHasNeverBeenReadIsNotifiedOnce(t *testing.T) {
	if !*soak {
		t.Skip("only with -soak: a source has 30 s to come back")
	}
	w := newWorld(t)
	r := &receiver{}
	r.Front = testremote.Serve(t, r)
	w.runOn(w.dir+"/none", "--channel", "$NS", "--notify-url-file", secretFile(w, "http://"+r.Host))
	w.eventually("the receiver is told", func() bool { return r.told() != "" })
	awaitRenewals(w, 3)
	equal(t, "what the receiver has had", r.told(), " Failed")
}

// receiver collects notifications. Its Front can simulate an outage.
type receiver struct {
	*testremote.Front
	mu       sync.Mutex
	messages []notify.Message
}

func (r *receiver) ServeHTTP(_ http.ResponseWriter, request *http.Request) {
	r.mu.Lock()
	defer r.mu.Unlock()
	var message notify.Message
	_ = json.NewDecoder(request.Body).Decode(&message)
	r.messages = append(r.messages, message)
}

// told returns all changes so far as "addon State".
func (r *receiver) told() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	var changes []string
	for _, message := range r.messages {
		for _, change := range message.Changes {
			changes = append(changes, change.Addon+" "+change.State)
		}
	}
	return strings.Join(changes, ", ")
}

func TestEachChangeIsNotifiedOnceAndADeadReceiverDelaysNothing(t *testing.T) {
	w := withPods(newWorld(t))
	r := &receiver{}
	r.Front = testremote.Serve(t, r)
	args := []string{
		quickTrial,
		"--notify-url-file",
		secretFile(w, "http://"+r.Host+"/"+marked),
		"--notify-name",
		"prod",
	}
	want := ""
	awaitNews := func(news string) {
		t.Helper()
		want = strings.TrimPrefix(want+", "+news, ", ")
		w.eventually("the receiver has had "+want, func() bool { return len(r.told()) >= len(want) })
		equal(t, "what the receiver has had", r.told(), want)
	}
	w.write("app.yaml", workload("Deployment", "app", "works", ""))
	w.write("data.yaml",
		anchor,
		claim("data, annotations: {channeld.io/ready-when: always, channeld.io/rollback-after: never}"),
	)
	d := w.runBriskly(args...)
	awaitGood(w, "app", 1)

	w.write("app.yaml", workload("Deployment", "app", "crashes", ""))
	awaitNews("app RolledBack")
	w.write("data.yaml", configMap("anchor, annotations: {channeld.io/rollback-after: never}"))
	awaitNews("data Held")
	output{w: w, text: r.messages[0].Text}.has(
		"`prod`",
		"addon `app` is RolledBack",
		"Run `channeld history app --channel $NS --state-namespace $NS-state`",
	)

	w.eventually("the record knows what was sent", func() bool {
		return strings.Contains(w.field(recordRef, ".data.state"), `"data/held"`)
	})
	d.stop()
	r.Set(testremote.Hanging)
	d = w.runBriskly(args...)
	w.write("app.yaml", workload("Deployment", "app", "works:2", ""))
	awaitGood(w, "app", 2)
	w.eventually("a notification hangs", func() bool { return r.Connections.Load() > 1 })
	w.write("broken.yaml", "kind: [")
	w.awaitStatus("failed: broken.yaml")
	r.Set(testremote.Up)
	awaitNews("app Ready, broken Failed")
	d.awaitLog("Cannot send a notification")
}

func TestAnAddonThatDoesNotAskForRollbackCostsNoRequest(t *testing.T) {
	w := newWorld(t)
	w.write("app.yaml", configMap("a"))
	w.sync(0)
	w.write("app.yaml", configMap("a", "data: {a: b}"))
	reads, writes := w.requests(func() { w.sync(0) })
	output{w: w, text: strings.Join(append(reads, writes...), "\n")}.lacks("secrets", "dryRun")
}
