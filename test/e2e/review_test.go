package e2e

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"channeld.io/channeld/internal/reconcile/result"
	"channeld.io/channeld/internal/report/review"
	"channeld.io/channeld/internal/testing/testremote"
)

func diffReport(w *world, code int, args ...string) (report review.Report) {
	w.t.Helper()
	printed := w.channeld(code, append([]string{"diff", w.dir, "-o", "json"}, args...)...).stdout
	must(w.t, json.Unmarshal([]byte(printed), &report))
	return report
}

// actions returns each change as "action name", without notices.
func actions(report review.Report) string {
	var all []string
	for _, change := range report.Changes {
		if change.Action != result.Notice {
			all = append(all, string(change.Action)+" "+change.Object.Name)
		}
	}
	return strings.Join(all, ", ")
}

// asReviewer returns the world for an account with the role of deploy/review, and no key.
func asReviewer(w *world) *world {
	w.kubectl("", "apply", "-k", deployDir+"/review").exits(0)
	w.apply("test", object("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", "$NS-review",
		"roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: channeld-review}",
		"subjects: [{kind: User, name: $NS-ci}]"))
	reviewer := *w
	var err error
	_, reviewer.kubeconfig, err = w.cluster.AddUser(w.name + "-ci")
	must(w.t, err)
	reviewer.env = []string{"PATH=/nowhere"}
	w.eventually("the role is gathered", func() bool { return reviewer.try("status").code == 0 })
	return &reviewer
}

func TestAReviewerNeedsNoKeyAndNoRightToSecrets(t *testing.T) {
	w := newWorld(t)
	recipient := withKey(w)
	encrypt(w, recipient, "secret.yaml", secret("partly", "stringData: {a: "+marked+"}"), onlyData...)
	encrypt(w, recipient, "whole.yaml", secret("wholly", "stringData: {a: "+marked+"}"))
	w.write("built/kustomization.yaml", `{resources: [web.yaml],
  secretGenerator: [{name: generated, envs: [secret.env]}]}`)
	encrypt(w, recipient, "built/secret.env", "A="+marked+"\n")
	w.write("built/web.yaml", deployment("web", "replicas: 1,", "volumes: [{name: a, secret: {secretName: generated}}],"))
	w.chart("app", "", generatedPassword, namedJob(asHook("hook", "pre-install,pre-upgrade", 0, ""), "completions: 0,"))
	w.apply("test", secret("variables", "stringData: {PASSWORD: "+marked+"}"))
	w.write("plain.yaml", configMap("uses", "data: {secret: '${PASSWORD}', open: one}"), configMap("old"))
	variables := "--vars-from=secret/$NS/variables"
	w.sync(0, variables)

	reviewer := asReviewer(w)
	reviewer.channeld(2, "diff", w.dir, variables, "--read-only")
	args := []string{variables, "--read-only", "--skip-secrets"}
	reviewer.channeld(0, append([]string{"diff", w.dir}, args...)...).has(
		"has left out",
		"Secret partly",
		"the sensitive fields of",
		"ConfigMap uses",
	)
	reviewer.channeld(0, "validate", w.dir, variables, "--skip-secrets").has("has left out")

	w.write("plain.yaml", configMap("uses", "data: {secret: '${PASSWORD}', open: two}"))
	w.write("built/web.yaml", deployment("web", "replicas: 2,", "volumes: [{name: a, secret: {secretName: generated}}],"))
	report := diffReport(reviewer, 1, args...)
	equal(t, "the changes", actions(report), "updated web, updated uses, deleted old")
	output{w: w, text: report.Changes[1].Diff}.has("+  open: two").lacks("-  secret", "+  secret")
	ofOneAddon := diffReport(reviewer, 1, append(args, "--addon", "built")...)
	equal(t, "the changes of one addon", actions(ofOneAddon), "updated web")
	equal(t, "those of another", actions(diffReport(reviewer, 0, append(args, "--addon", "app")...)), "")
	reviewer.channeld(2, append([]string{"diff", w.dir, "--addon", "biult"}, args...)...).has("built")
	reviewer.channeld(1, append([]string{"diff", w.dir, "-o", "markdown"}, args...)...).has(
		"this would delete objects",
		"| `plain` |  | 1 | 1 |",
		"<details>",
	)
}

func TestADiffWithoutSecretsSaysWhatItCanOfThem(t *testing.T) {
	w := newWorld(t)
	w.write("anchor.yaml", anchor)
	w.write("key.yaml", secret("key", "stringData: {a: one}"))
	w.sync(0)
	repository := testremote.NewRepository(t, w.dir)
	repository.Git("update-ref", "refs/remotes/origin/main", repository.Commit())
	reviewer := asReviewer(w)
	diff := []string{"diff", w.dir, "--read-only", "--skip-secrets", "-o", "markdown"}

	w.write("key.yaml", secret("key", "stringData: {a: "+marked+"}"))
	reviewer.channeld(0, diff...).has("no changes outside Secrets")
	w.channeld(1, "diff", w.dir, "--skip-secrets", "--base", "file://"+repository.Path+"?ref=origin/main").
		has("would be updated: Secret $NS/key")
	w.write("key.yaml", secret("key", "stringdata: {a: "+marked+"}"))
	reviewer.channeld(2, diff...).has("stringdata")
	w.remove("key.yaml")
	reviewer.channeld(1, diff...).has("this would delete objects", "addon key leaves the source")
	reviewer.channeld(1, "status", "--wait", "--timeout", "1s").has("with no daemon", "Secret")
}

func TestAReadOnlyDiffChecksFieldsAsTheServerWould(t *testing.T) {
	w := newWorld(t)
	strict := definition(`{name: v1, served: true, storage: true,
  schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {size: {type: integer}}}}}}}`)
	check := func(document, want string) {
		t.Helper()
		w.write("a.yaml", strict, anchor, document)
		if want == "" {
			w.channeld(1, "diff", w.dir, "--read-only")
		} else {
			w.channeld(2, "diff", w.dir, "--read-only").has("failed: a.yaml:", want)
		}
	}
	// The first time, the schema is only in the source.
	for range 2 {
		check(widget("w, labels: {a: b}", "spec: {size: 1}"), "")
		check(widget("w", "spec: {szie: 1}"), "unknown field spec.szie")
		w.write("a.yaml", strict, anchor)
		w.sync(0)
		w.eventually("the schema is published", func() bool {
			return strings.Contains(w.kubectl("", "get", "--raw", "/openapi/v3").text, w.name+".test/v1")
		})
	}
	check(deployment("web", "replicas: 2,", ""), "")
	check(deployment("web", "replcas: 2,", ""), "unknown field spec.replcas")
	check(deployment("web", "replicas: two,", ""), "spec.replicas")
	check(secret("s", "immutable: "+marked), "wrong type")
}

func TestASuspendedAddonsPendingChangeIsShownAndCounts(t *testing.T) {
	w := newWorld(t)
	w.write("a.yaml", anchor, configMap("a"), configMap("old"))
	w.sync(0)
	w.channeld(0, "suspend", "a")
	w.channeld(0, "diff", w.dir)
	w.write("a.yaml", anchor, configMap("a", "data: {a: b}"))
	w.writesNothing(func() {
		w.channeld(1, "diff", w.dir, "--read-only").has(
			"+  a: b",
			"would be updated: ConfigMap $NS/a (once its addon is resumed)",
			"would be deleted: ConfigMap $NS/old (once",
		)
	})
}

func TestTwoSourcesAreComparedWithNoCluster(t *testing.T) {
	w := newWorld(t)
	w.kubeconfig = os.DevNull
	repository, charts := testremote.NewRepository(t, w.dir), testremote.NewChartRepository(t)
	release := func(version string, documents ...string) {
		dir := t.TempDir()
		writeFile(t, dir+"/Chart.yaml", "{apiVersion: v2, name: app, version: "+version+"}")
		writeFile(t, dir+"/templates/all.yaml", strings.Join(append(documents, generatedPassword), "\n---\n"))
		charts.Publish(dir)
		w.write("channel.yaml", channelFile("name: app, helm: {repo: '"+charts.URL+"', chart: app, version: "+version+"}"))
	}
	release("1.0.0",
		configMap("a", "data: {a: one}"),
		account("dropped"),
		claim("data"),
		configMap("stays, annotations: {helm.sh/resource-policy: keep}"))
	repository.Commit()
	base := "--base=file://" + repository.Path
	equal(t, "the changes", actions(diffReport(w, 0, base)), "")

	release("1.1.0", configMap("a", "data: {a: two}"), secret("new", "stringData: {a: "+marked+"}"))
	changes := actions(diffReport(w, 1, base))
	equal(t, "the changes", changes, "created new, updated a, deleted dropped, held data, kept stays")
	w.channeld(1, "diff", w.dir, base).has("--- base ConfigMap $NS/a", "-  a: one")

	w.write("channel.yaml", channelFile("name: app, manifest: none.yaml"))
	equal(t, "the changes", actions(diffReport(w, 2, base)), "failed ")
	w.channeld(2, "diff", w.dir, "--base", w.dir+"/none", "-o", "markdown").has("this would fail", "does not exist")
}

func TestEveryDiffForeseesADefinitionThatDropsItsStoredVersion(t *testing.T) {
	w := newWorld(t)
	w.write("a.yaml", widgets)
	w.sync(0)
	base := t.TempDir()
	must(t, os.CopyFS(base, os.DirFS(w.dir)))

	w.write("a.yaml", definition(widgetVersion("v2", true)))
	for _, how := range []string{"--read-only", "--read-only=false", "--base=" + base} {
		w.channeld(2, "diff", w.dir, how).has("it drops the version v1", "served: false")
	}
	w.sync(1).has("it drops the version v1", "served: false").lacks("recreate")

	w.write("a.yaml", definition(widgetVersion("v1", false)+", "+widgetVersion("v2", true)))
	for _, how := range []string{"--read-only", "--base=" + base} {
		w.channeld(1, "diff", w.dir, how).has("would be updated")
	}
	w.sync(0)
}
