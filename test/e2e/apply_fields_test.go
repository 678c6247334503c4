package e2e

import (
	"fmt"
	"strings"
	"testing"
)

func TestAKeyThatLeavesStringDataLeavesTheSecret(t *testing.T) {
	w := newWorld(t)
	w.write("a.yaml", secret("a", "stringData: {stays: a, leaves: b}"))
	w.sync(0)
	w.write("a.yaml", secret("a", "stringData: {stays: a}"))
	w.sync(0)
	w.wantField("Secret/a", ".data", `{"stays":"YQ=="}`)
}

func TestAFieldOfAnEarlierApplierLeavesWithTheManifest(t *testing.T) {
	w := newWorld(t)
	manifests := func(extra string) (all []string) {
		for _, name := range []string{"client", "server", "both", "kops", "flux"} {
			all = append(all, deployment(name, extra, ""))
		}
		return all
	}
	before := manifests("minReadySeconds: 7,")
	w.kubectl(before[0]+"---\n"+before[2], "apply", "-n", "$NS", "-f", "-")
	w.kubectl(before[1]+"---\n"+before[2], "apply", "-n", "$NS", "--server-side", "-f", "-")
	w.apply("kops", before[3])
	byFlux := deployment("flux, labels: {kustomize.toolkit.fluxcd.io/name: apps}", "minReadySeconds: 7,", "")
	w.apply("kustomize-controller", byFlux)
	restart := `{"spec":{"template":{"metadata":{"annotations":{"restarted":"once"}}}}}`
	w.patch("kubectl-rollout", "Deployment/client", restart)
	templates := map[string]string{}
	for _, live := range w.list("Deployment", "$NS", "") {
		ref := "Deployment/" + live.GetName()
		templates[ref] = w.uid(ref) + w.field(ref, ".spec.template")
	}

	w.write("a.yaml", before...)
	w.sync(0).has("5 adopted")
	w.write("a.yaml", manifests("")...)
	w.sync(0).has("5 updated")
	for ref, template := range templates {
		w.wantField(ref, ".spec.minReadySeconds", "")
		equal(t, "the UID and Pod template of "+ref, w.uid(ref)+w.field(ref, ".spec.template"), template)
		output{w: w, text: w.field(ref, ".metadata.annotations") + w.field(ref, ".metadata.labels")}.lacks(
			"last-applied",
			"fluxcd",
		)
	}
}

func TestAStrategyBecomesRecreateInPlace(t *testing.T) {
	w := newWorld(t)
	w.write("a.yaml", deployment("a", "", ""))
	w.sync(0)
	uid := w.uid("Deployment/a")
	w.write("a.yaml", deployment("a", "strategy: {type: Recreate},", ""))
	w.channeld(1, "diff", w.dir).has("+    type: Recreate")
	w.sync(0).has("updated")
	w.wantField("Deployment/a", ".spec.strategy", `{"type":"Recreate"}`)
	equal(t, "the UID", w.uid("Deployment/a"), uid)
	w.write("a.yaml", deployment("a", "", ""))
	w.sync(0)
	w.wantField("Deployment/a", ".spec.strategy.type", "RollingUpdate")
}

func TestAnAutoscalerIsLeftAloneAndKubectlScaleIsNot(t *testing.T) {
	w := newWorld(t)
	w.write("a.yaml", deployment("auto", "replicas: 1,", ""), deployment("hand", "replicas: 1,", ""))
	d := w.run()
	d.awaitLog(passFinished)
	w.patch("kube-controller-manager", "Deployment/auto", `{"spec":{"replicas":3}}`, "scale")
	w.kubectl("", "scale", "-n", "$NS", "deployment/hand", "--replicas", "2")
	w.awaitField("Deployment/hand", ".spec.replicas", "1")
	w.write("a.yaml", deployment("auto", "replicas: 1, minReadySeconds: 1,", ""), deployment("hand", "replicas: 1,", ""))
	w.awaitField("Deployment/auto", ".spec.minReadySeconds", "1")
	d.resync()
	w.wantField("Deployment/auto", ".spec.replicas", "3")
	equal(t, "the number of repairs", d.count(`"action":"repaired"`), 1)
}

func TestWhatAControllerFillsInIsLeft(t *testing.T) {
	w := newWorld(t)
	const rbac = "rbac.authorization.k8s.io/v1"
	podRules := `rules: [{apiGroups: [""], resources: [pods], verbs: [get]}]`
	aggregation := "aggregationRule: {clusterRoleSelectors: [{matchLabels: {into: $NS}}]}"
	w.write("a.yaml",
		webhookConfiguration("{service: {name: none, namespace: $NS}, caBundle: Cg==}"),
		secret("a", `data: {filled: "", declared: YQ==}`),
		object(rbac, "ClusterRole", "$NS", aggregation, "rules: []"),
		object(rbac, "ClusterRole", "$NS-part, labels: {into: $NS}", podRules))
	d := w.run()
	d.awaitLog(passFinished)
	injection := `[{"op":"replace","path":"/webhooks/0/clientConfig/caBundle","value":"Y2E="}]`
	w.patch("cainjector", "ValidatingWebhookConfiguration/$NS", injection)
	w.patch("dashboard-api", "Secret/a", `{"data":{"filled":"Yg==","declared":"Yg=="}}`)
	w.awaitField("ClusterRole/$NS", ".rules[0].resources[0]", "pods")
	w.awaitField("Secret/a", ".data.declared", "YQ==")
	d.resync()
	d.stop()
	w.wantField("ValidatingWebhookConfiguration/$NS", ".webhooks[0].clientConfig.caBundle", "Y2E=")
	w.wantField("Secret/a", ".data.filled", "Yg==")
	equal(t, "the number of repairs", d.count(`"action":"repaired"`), 1)
	w.writesNothing(func() { w.sync(0) })
}

func TestIgnoredFieldsAreLeftToAnyone(t *testing.T) {
	w := newWorld(t)
	ignoring := `a, annotations: {channeld.io/ignore-fields: "spec.template.spec.containers[name=app].image"}`
	w.write("a.yaml", deployment(ignoring, "minReadySeconds: 1,", ""))
	w.sync(0)
	w.patch("kubectl-set", "Deployment/a",
		`[{"op":"replace","path":"/spec/template/spec/containers/0/image","value":"theirs"},
  {"op":"replace","path":"/spec/minReadySeconds","value":9}]`)
	w.sync(0).has("repaired")
	w.wantField("Deployment/a", ".spec.template.spec.containers[0].image", "theirs")
	w.wantField("Deployment/a", ".spec.minReadySeconds", "1")
}

func TestAHandEditThatMakesTheApplyInvalidIsRepaired(t *testing.T) {
	w := newWorld(t)
	mounting := deployment("a", "", "volumes: [{name: v, configMap: {name: c}}],")
	w.write("a.yaml", service("a", "ports: [{name: http, port: 80}]"), strings.Replace(mounting,
		"image: app", "image: app, ports: [{name: http, containerPort: 80}], env: [{name: E, value: declared}]", 1))
	w.sync(0)
	template := w.field("Deployment/a", ".spec.template")
	w.patch("kubectl-edit", "Service/a", `[{"op":"replace","path":"/spec/ports/0/port","value":81}]`)
	w.patch("kubectl-edit", "Deployment/a", `[
		{"op":"replace","path":"/spec/template/spec/containers/0/ports/0/containerPort","value":81},
		{"op":"replace","path":"/spec/template/spec/containers/0/env/0",
			"value":{"name":"E","valueFrom":{"fieldRef":{"fieldPath":"metadata.name"}}}},
		{"op":"replace","path":"/spec/template/spec/volumes/0","value":{"name":"v","emptyDir":{}}}]`)
	w.sync(0).has("2 repaired")
	w.wantField("Service/a", ".spec.ports[*].port", "80")
	w.wantField("Deployment/a", ".spec.template", template)
	w.writesNothing(func() { w.sync(0) })
}

func TestAFightIsSlowedDownAndStatusNamesTheOtherWriter(t *testing.T) {
	w := newWorld(t)
	w.write("a.yaml", configMap("a", "data: {a: ours}"))
	d := w.run()
	d.awaitLog(passFinished)
	w.eventually("the repairs are put off", func() bool {
		w.patch("rival-operator", "ConfigMap/a", `{"data":{"a":"theirs"}}`)
		return d.count("keeps being changed") > 0
	})
	w.eventually("status names the writer", func() bool {
		w.patch("rival-operator", "ConfigMap/a", `{"data":{"a":"theirs"}}`)
		return strings.Contains(w.try("status").text, "keeps being changed by rival-operator")
	})
	w.awaitField("ConfigMap/a", ".data.a", "ours")
}

func TestACreateOnlyObjectKeepsItsEdits(t *testing.T) {
	w := newWorld(t)
	const once = "a, annotations: {channeld.io/apply: create-only%s}"
	legacy := configMap("b, labels: {addonmanager.kubernetes.io/mode: EnsureExists}", "data: {a: declared}")
	w.write("a.yaml", configMap(fmt.Sprintf(once, ""), "data: {a: declared}"), legacy)
	w.sync(0)
	for _, ref := range []string{"ConfigMap/a", "ConfigMap/b"} {
		w.patch("kubectl-edit", ref, `{"data":{"a":"edited"}}`)
	}
	w.write("a.yaml", configMap(fmt.Sprintf(once, ", channeld.io/prune: keep"), "data: {a: changed}"), legacy)
	d := w.run()
	d.awaitLog(passFinished)
	d.resync()
	w.wantField("ConfigMap/a", ".data.a", "edited")
	w.wantField("ConfigMap/b", ".data.a", "edited")
	w.wantField("ConfigMap/a", `.metadata.annotations.channeld\.io/prune`, "keep")
	w.write("a.yaml", configMap(fmt.Sprintf(once, "")), legacy)
	w.awaitField("ConfigMap/a", `.metadata.annotations.channeld\.io/prune`, "")

	// In a kOps channel, an object that is marked EnsureExists is updated.
	w.write("channel.yaml", channelFile("name: a, manifest: a.yaml"))
	w.awaitField("ConfigMap/b", ".data.a", "declared")
	w.wantField("ConfigMap/a", ".data.a", "edited")
}

func TestManagedFieldsOfADroppedVersionAreMended(t *testing.T) {
	w := newWorld(t)
	inV2 := func(size string) string {
		return strings.Replace(widget("a", "spec: {size: "+size+"}"), "/v1", "/v2", 1)
	}
	w.write("a.yaml", definition(widgetVersion("v1", false), widgetVersion("v2", true)), widget("a", "spec: {size: 1}"))
	w.sync(0)
	red := widget("a", "spec: {colour: red}")
	w.kubectl(red, "apply", "-n", "$NS", "--server-side", "--field-manager", "operator", "-f", "-")
	w.write("a.yaml", definition(widgetVersion("v2", true)), widget("a", "spec: {size: 1}"))
	w.try("sync", w.dir)
	w.eventually("v1 is dropped", func() bool {
		return !strings.Contains(w.kubectl("", "get", "--raw", "/apis/$NS.test").text, "v1\"}")
	})
	w.write("a.yaml", definition(widgetVersion("v2", true)), inV2("2"))
	w.sync(0)
	w.admin.Forget()
	output{w: w, text: w.field(widgetRef("a"), ".metadata.managedFields[*].apiVersion")}.lacks("/v1")
	w.wantField(widgetRef("a"), ".spec", `{"colour":"red","size":2}`)
}

func TestAHelmReleaseIsTakenOnlyWithAdopt(t *testing.T) {
	w := newWorld(t)
	ofRelease := "a, annotations: {meta.helm.sh/release-name: web, meta.helm.sh/release-namespace: $NS}"
	w.apply("helm", configMap(ofRelease, "data: {a: helm, b: helm}"))
	w.write("a.yaml", anchor, configMap("a, labels: {app.kubernetes.io/managed-by: Helm}", "data: {a: ours}"))
	w.sync(1).has(`belongs to Helm release "web"`, "--adopt")
	w.wantField("ConfigMap/a", ".data.a", "helm")
	w.sync(0, "--adopt").has("adopted")
	w.wantField("ConfigMap/a", ".data", `{"a":"ours"}`)
	w.write("a.yaml", anchor)
	w.sync(0).has("1 deleted")
}

func TestTwoDeclarationsOfOneObject(t *testing.T) {
	w := newWorld(t)
	w.write("a.yaml", configMap("same", "data: {a: b}"), configMap("differs", "data: {a: one}"))
	w.write("b.yaml", configMap("same", `data: {"a": 'b'}`), configMap("differs", "data: {a: two}"))
	const both = "a.yaml:7: ConfigMap $NS/differs: it is also declared, differently, at b.yaml:7"
	w.channeld(1, "validate", w.dir).has(both)
	w.sync(1).has(both, "1 created")
	w.wantField("ConfigMap/same", `.metadata.labels.channeld\.io/addon`, "a")
}
