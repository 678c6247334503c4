package e2e

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"channeld.io/channeld/internal/testing/testcluster"
	"channeld.io/channeld/internal/testing/testremote"
)

// published is the world's directory on a server.
type published struct {
	*testremote.Front
	source string
	args   []string
	// publish returns the revision that channeld should show, or "" if the server does not name revisions.
	publish func() string
}

func secretFile(w *world, text string) string {
	file := filepath.Join(w.t.TempDir(), "secret")
	writeFile(w.t, file, text+"\n")
	return file
}

func overGitHTTP(w *world) published {
	repository := testremote.NewRepository(w.t, w.dir)
	front := testremote.Serve(w.t, testremote.Guarded(repository.Handler()))
	return published{
		front,
		"http://" + front.Host + "/fleet.git//clusters/prod?ref=main",
		[]string{"--token-file", secretFile(w, testremote.Password)},
		repository.Commit,
	}
}

var schemes = map[string]func(*world) published{
	"git over HTTP": overGitHTTP,
	"git over SSH": func(w *world) published {
		repository, server := testremote.NewRepository(w.t, w.dir), testremote.NewSSHServer(w.t)
		args := []string{"--ssh-key-file", server.KeyFile, "--known-hosts-file", server.KnownHostsFile}
		return published{server.Front, server.URL + repository.Path + "//clusters/prod", args, repository.Commit}
	},
	"OCI": func(w *world) published {
		registry := testremote.NewRegistry(w.t)
		w.env = append(w.env, "DOCKER_CONFIG="+filepath.Dir(registry.Login))
		push := func() string { return registry.Push("fleet:main", w.dir, "base", "clusters") }
		return published{registry.Front, "oci://" + registry.Host + "/fleet:main//clusters/prod", nil, push}
	},
	"S3": func(w *world) published {
		bucket := testremote.NewBucket(w.t)
		w.env = append(w.env, bucket.Env()...)
		// A source in a bucket cannot refer to files outside its prefix, so the prefix includes the overlay's base.
		return published{bucket.Front, "s3://state/fleet/", nil, func() string {
			w.write("kustomization.yaml", "resources: [clusters/prod]")
			bucket.Upload(w.dir, "fleet/")
			return ""
		}}
	},
}

// writeFleet writes an overlay whose base lies outside its folder.
func writeFleet(w *world, documents ...string) {
	w.write("base/kustomization.yaml", "resources: [all.yaml]")
	w.write("base/all.yaml", append(documents, anchor)...)
	w.write("clusters/prod/kustomization.yaml", "resources: [../../base]")
}

func TestARemoteSourceIsFollowedAndItsOutageDeletesNothing(t *testing.T) {
	t.Parallel()
	for name, start := range schemes {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.env = []string{"PATH=/nowhere"} // there is no git
			p := start(w)
			writeFleet(w, configMap("a", "data: {a: one}"), configMap("old"))
			revision := p.publish()
			w.channeld(0, append([]string{"sync", p.source}, p.args...)...).has("created: ConfigMap $NS/a")
			w.writesNothing(func() { w.channeld(0, append([]string{"sync", p.source}, p.args...)...) })
			d := w.runOn(p.source, append(p.args, "--interval", "200ms", "--prune-delay", "200ms")...)
			d.awaitLog(passFinished)
			awaitRevision(w, revision)

			p.Set(testremote.Down)
			w.awaitStatus("failed: " + strings.Split(p.source, "://")[0])
			w.delete("ConfigMap/a")
			w.awaitField("ConfigMap/a", ".data.a", "one")
			w.present("ConfigMap/old")

			p.Set(testremote.Up)
			writeFleet(w, configMap("a", "data: {a: two}"))
			awaitRevision(w, p.publish())
			w.awaitField("ConfigMap/a", ".data.a", "two")
			w.awaitGone("ConfigMap/old")
			d.stop()
			w.kubectl("", "get", "-n", "$NS-state", "configmaps,events", "-o", "yaml").exits(0).keepsSecrets()
		})
	}
}

func TestARemoteCommitCountsOnceALaterOneThatContainsItIsReady(t *testing.T) {
	w := newWorld(t)
	p := overGitHTTP(w)
	writeFleet(w)
	earlier := p.publish()
	writeFleet(w, configMap("a"))
	p.publish()
	w.channeld(0, append([]string{"sync", p.source}, p.args...)...)
	w.channeld(0, "status", "--wait", "--revision", earlier)
	w.channeld(0, "status", "--wait", "--revision", earlier[:7])
	w.channeld(1, "status", "--wait", "--timeout", "300ms", "--revision", p.publish()).has("the channel is at revision")

	other := strings.Replace(p.source, "ref=main", "ref="+earlier, 1)
	w.channeld(1, append([]string{"sync", other}, p.args...)...).has("pass --channel")
	w.channeld(1, "sync", p.source, "--token-file", secretFile(w, marked+"-wrong")).has("401", "--token-file")
	w.present("ConfigMap/a")
}

func (p *process) hook(secret string) output {
	p.w.t.Helper()
	return p.requestAt(1, http.MethodPost, "/hook", http.Header{"Authorization": {"Bearer " + secret}})
}

func TestARemotePushIsAppliedOnItsWebhookThroughTheLeaderOrAStandby(t *testing.T) {
	w := newWorld(t)
	p := overGitHTTP(w)
	writeFleet(w)
	p.publish()
	hook := []string{"--interval", "1h", "--hook-listen", "127.0.0.1:0", "--hook-secret-file", secretFile(w, "open")}
	args := slices.Concat(hook, p.args)
	leader := w.runOn(p.source, args...)
	leader.awaitLog(passFinished)
	standby := w.runOn(p.source, args...)
	leader.hook("shut").exits(http.StatusUnauthorized)
	leader.request(http.MethodPost, "/hook").exits(http.StatusNotFound)

	for i, d := range []*process{leader, standby, standby} {
		writeFleet(w, configMap("a", fmt.Sprintf("data: {a: v%d}", i)))
		p.publish()
		d.hook("open").exits(http.StatusAccepted)
		w.awaitField("ConfigMap/a", ".data.a", fmt.Sprint("v", i))
	}
	leader.log().lacks(fullPass)
	standby.log().lacks(passFinished)
	w.channeld(0, "status").lacks("paused")
}

// vendor is a git repository beside the world's source, with the kustomization config/default.
type vendor struct {
	*testremote.Front
	*testremote.Repository
	w        *world
	dir, url string
}

func newVendor(w *world) vendor {
	dir := w.t.TempDir()
	repository := testremote.NewRepository(w.t, dir)
	front := testremote.Serve(w.t, repository.Handler())
	return vendor{front, repository, w, dir, "http://" + front.Host + "/fleet.git"}
}

func (v vendor) release(documents ...string) {
	writeFile(v.w.t, v.dir+"/config/default/kustomization.yaml", "resources: [../base]")
	writeFile(v.w.t, v.dir+"/config/base/kustomization.yaml", "resources: [all.yaml]")
	writeFile(v.w.t, v.dir+"/config/base/all.yaml", strings.Join(documents, "\n---\n"))
	v.Commit()
}

func TestARemoteBaseThatIsDownOrHangsBreaksOnlyItsAddon(t *testing.T) {
	w := newWorld(t)
	v := newVendor(w)
	v.release(configMap("theirs", "data: {a: one}"), configMap("dropped"))
	w.write("vendored/kustomization.yaml", "resources: ['"+v.url+"//config/default?ref=main']")
	w.write("own.yaml", configMap("own"), configMap("old"))
	d := w.runBriskly("--interval", "200ms")
	d.awaitLog(passFinished)

	// A full pass polls the branches that the source refers to.
	v.release(configMap("theirs", "data: {a: two}"))
	d.resync()
	w.awaitField("ConfigMap/theirs", ".data.a", "two")
	w.awaitGone("ConfigMap/dropped")

	v.Set(testremote.Down)
	d.resync()
	w.awaitStatus("its last good copy stands in")
	w.write("own.yaml", configMap("own", "data: {a: down}"))
	w.awaitField("ConfigMap/own", ".data.a", "down")
	w.delete("ConfigMap/theirs")
	w.awaitField("ConfigMap/theirs", ".data.a", "two")
	w.awaitStatus("held: ConfigMap $NS/old")

	v.Set(testremote.Hanging)
	w.write("own.yaml", configMap("own", "data: {a: hanging}"))
	w.awaitField("ConfigMap/own", ".data.a", "hanging")
	w.present("ConfigMap/old", "ConfigMap/theirs")

	v.Set(testremote.Up)
	w.awaitGone("ConfigMap/old")
	w.channeld(0, "status", "--wait")
	d.stop()

	// The disk's copy of a branch may be older than what the cluster has.
	v.Set(testremote.Down)
	w.sync(1).has("fleet.git?ref=main").lacks("deleted")
}

func TestARemoteManifestOrChartIsNamedInAnEntry(t *testing.T) {
	w := newWorld(t)
	v, charts := newVendor(w), testremote.NewChartRepository(t)
	registry, bucket := testremote.NewRegistry(t), testremote.NewBucket(t)
	w.env = append(bucket.Env(), "HELM_REGISTRY_CONFIG="+registry.Login)
	v.release(configMap("from-git"))
	w.chart(".greeter/greeter", "", greeter)
	charts.Publish(w.dir + "/.greeter/greeter")
	registry.PushChart(w.dir + "/.greeter/greeter")
	w.write(".artifact/a.yaml", configMap("from-oci"))
	digest := registry.Push("addon:v1", w.dir, ".artifact")
	w.write(".bucket/a.yaml", configMap("from-s3"))
	bucket.Upload(w.dir+"/.bucket", "addon/")
	w.write("umbrella/Chart.yaml", `{apiVersion: v2, name: umbrella, version: 1.0.0,
  dependencies: [{name: greeter, version: 1.x, repository: '`+charts.URL+"'}]}")

	pinned := []string{
		"name: git, manifest: '" + v.url + "//config/default?ref=" + v.Git("rev-parse", "HEAD") + "'",
		"name: oci, manifest: 'oci://" + registry.Host + "/addon@" + digest + "'",
		"name: classic, helm: {repo: '" + charts.URL + "', chart: greeter, version: 1.0.0, values: {word: classic}}",
		"name: pushed, helm: {repo: 'oci://" + registry.Host + `/charts', chart: greeter, version: 1.0.0,
  values: {word: pushed}}`,
		"name: umbrella, helm: {chart: umbrella, values: {greeter: {word: below}}}",
	}
	w.write("channel.yaml", channelFile(append(pinned, "name: s3, manifest: 's3://state/addon/'")...))
	w.sync(1).has("umbrella/Chart.yaml: dependency greeter", "helm dependency update")
	w.write("umbrella/Chart.lock", "dependencies: [{name: greeter, version: 1.0.0}]")
	w.sync(0)
	w.present("ConfigMap/from-git", "ConfigMap/from-oci", "ConfigMap/from-s3")
	for name, word := range map[string]string{"classic": "classic", "pushed": "pushed", "umbrella": "below"} {
		w.wantField("ConfigMap/"+name, ".data.word", word)
	}

	for _, front := range []*testremote.Front{v.Front, charts.Front, registry.Front} {
		front.Set(testremote.Down)
	}
	w.writesNothing(func() { w.sync(0) })
}

func TestARemoteBaseAndChartsGiveTheObjectsOfKustomize(t *testing.T) {
	w := newWorld(t)
	kustomize, err := testcluster.Kustomize.Path(t.Context())
	must(t, err)
	v, charts := newVendor(w), testremote.NewChartRepository(t)
	v.release(configMap("theirs"), deployment("web", "", ""))
	v.Git("tag", "v1")
	w.chart(".greeter/greeter", "", greeter, namedJob(asHook("test", "test", 0, ""), ""))
	w.write(".greeter/greeter/values.yaml", "word: default")
	charts.Publish(w.dir + "/.greeter/greeter")
	writeFile(t, charts.Dir+"/install.yaml", configMap("downloaded"))
	writeFile(t, charts.Dir+"/patch.yaml", configMap("theirs", "data: {patched: remotely}"))
	writeFile(t, charts.Dir+"/dashboard.json", "{}")
	w.write("kustomization.yaml", strings.NewReplacer("GIT", v.url, "WEB", charts.URL).Replace(`
namePrefix: p-
namespace: $NS
resources: ['GIT//config/default?ref=v1', 'WEB/install.yaml']
patches: [{path: 'WEB/patch.yaml'}]
configMapGenerator: [{name: boards, files: ['WEB/dashboard.json', 'other.json=WEB/dashboard.json']}]
helmCharts: [{name: greeter, repo: 'WEB', version: 1.0.0, releaseName: hello, namespace: $NS,
  valuesInline: {word: inline}}]`))
	ours := w.channeld(0, "validate", w.dir, "-o", "yaml").has(
		"p-web",
		"p-hello",
		"p-downloaded",
		"remotely",
		"other.json",
	)

	build := exec.Command(kustomize, "build", "--enable-helm", "--helm-command", helm, w.dir)
	build.Env = append(os.Environ(), "HOME="+t.TempDir())
	sameObjects(w, ours.stdout, runToEnd(w, build).exits(0).stdout)
}
