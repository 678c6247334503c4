package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"channeld.io/channeld/internal/testing/testcluster"
)

const containerPath = ".spec.template.spec.containers"

// syncsAsShown checks that diff shows some texts, runs sync, and checks that a second sync writes nothing.
func syncsAsShown(w *world, texts ...string) {
	w.t.Helper()
	w.channeld(1, "diff", w.dir).has(texts...)
	w.sync(0)
	w.writesNothing(func() { w.sync(0) })
}

func autoscaler(target string) string {
	spec := "spec: {maxReplicas: 9, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: " + target + "}}"
	return object("autoscaling/v2", "HorizontalPodAutoscaler", target, spec)
}

func TestAFieldThatLeavesTheManifestGoesWhoeverOwnsIt(t *testing.T) {
	w := newWorld(t)
	w.write("a.yaml", configMap("a", "data: {stays: x, changed: x}"))
	w.sync(0)
	w.patch("kubectl-edit", "ConfigMap/a", `{"data":{"committed":"x","theirs":"x"}}`)
	w.write("a.yaml", configMap("a", "data: {stays: x, changed: x, committed: x}"))
	w.sync(0)
	w.patch("kubectl-edit", "ConfigMap/a", `{"data":{"changed":"by hand"}}`)
	w.write("a.yaml", configMap("a", "data: {stays: x}"))
	w.channeld(1, "diff", w.dir, "--read-only").has("-  committed: x", "-  changed: by hand")
	syncsAsShown(w, "-  committed: x", "-  changed: by hand")
	w.wantField("ConfigMap/a", ".data", `{"stays":"x","theirs":"x"}`)
}

func TestAnAccountThatLeavesAPodTemplateIsNotFilledInFromItsAlias(t *testing.T) {
	w := newWorld(t)
	w.write("a.yaml", deployment("a", "replicas: 0,", "serviceAccountName: old,"), account("old"))
	w.sync(0)
	w.write("a.yaml", deployment("a", "replicas: 0,", ""))
	syncsAsShown(w, "-      serviceAccountName: old")
	w.wantField("Deployment/a", ".spec.template.spec.serviceAccountName", "")
}

func TestAServiceThatIsToStopBeingHeadlessFailsOrIsRecreated(t *testing.T) {
	w := newWorld(t)
	const ports = "ports: [{port: 80}]"
	w.write("a.yaml", service("a", "clusterIP: None, "+ports))
	w.sync(0)
	w.write("a.yaml", service("a", ports))
	w.channeld(2, "diff", w.dir).has("spec.clusterIP", "channeld.io/recreate")
	for range 2 {
		w.sync(1).has("spec.clusterIP", "has left the manifest", "channeld.io/recreate")
	}
	w.write("a.yaml", service(`a, annotations: {channeld.io/recreate: "true"}`, ports))
	w.sync(0).has("1 recreated")
	equal(t, "whether it is headless", w.field("Service/a", ".spec.clusterIP") == "None", false)
}

func TestANewCountEndsAYieldUnlessAnAutoscalerTargetsTheObject(t *testing.T) {
	w := newWorldAlone(t, testcluster.Options{})
	revision := func(count int, others ...string) {
		spec := fmt.Sprintf("replicas: %d,", count)
		w.write("a.yaml", append(others, deployment("leaves", spec, ""), deployment("stays", spec, ""))...)
	}
	revision(1, autoscaler("leaves"))
	w.apply("somebody", autoscaler("stays"))
	w.sync(0)
	for _, ref := range []string{"Deployment/leaves", "Deployment/stays"} {
		w.patch("kube-controller-manager", ref, `{"spec":{"replicas":3}}`, "scale")
	}
	revision(5)
	syncsAsShown(w, "+  replicas: 5")
	w.wantField("Deployment/leaves", ".spec.replicas", "5")
	w.wantField("Deployment/stays", ".spec.replicas", "3")

	w.delete("HorizontalPodAutoscaler/stays")
	w.channeld(0, "resync")
	w.sync(0)
	w.wantField("Deployment/stays", ".spec.replicas", "5")
}

func TestWhatAnAutoscalerHasScaledToZeroIsLeft(t *testing.T) {
	w := newWorldAlone(t, testcluster.Options{})
	w.write("a.yaml",
		autoscaler("scaled"),
		deployment("scaled", "replicas: 2,", ""),
		deployment("by-hand", "replicas: 2,", ""),
		deployment("ignored, annotations: {channeld.io/ignore-fields: spec.replicas}", "replicas: 2,", ""))
	w.sync(0)
	w.kubectl("", "scale", "-n", "$NS", "deployment/by-hand", "--replicas", "0")
	for _, ref := range []string{"Deployment/scaled", "Deployment/ignored"} {
		w.patch("keda", ref, `{"spec":{"replicas":0}}`, "scale")
	}
	w.sync(0).has("1 repaired")
	w.wantField("Deployment/scaled", ".spec.replicas", "0")
	w.wantField("Deployment/ignored", ".spec.replicas", "0")
	w.wantField("Deployment/by-hand", ".spec.replicas", "2")
}

func TestACountThatLeavesTheManifestIsKept(t *testing.T) {
	w := newWorldAlone(t, testcluster.Options{})
	w.write("a.yaml", deployment("a", "replicas: 4,", ""))
	w.sync(0)
	w.write("a.yaml", deployment("a", "", ""))
	w.channeld(1, "diff", w.dir).lacks("replicas")
	w.sync(0)
	w.wantField("Deployment/a", ".spec.replicas", "4")
	w.write("a.yaml", deployment("a", "replicas: 2,", ""))
	w.sync(0)
	w.wantField("Deployment/a", ".spec.replicas", "2")
}

func TestARepairUndoesAWholeRolloutUndo(t *testing.T) {
	w := newWorld(t)
	named := func(container string) string {
		return strings.Replace(deployment("a", "replicas: 0,", ""), "name: app,", "name: "+container+",", 1)
	}
	for i, container := range []string{"old", "new"} {
		w.write("a.yaml", named(container))
		w.sync(0, "--wait")
		w.awaitField("Deployment/a", `.metadata.annotations.deployment\.kubernetes\.io/revision`, fmt.Sprint(i+1))
	}
	w.kubectl("", "rollout", "undo", "-n", "$NS", "deployment/a")
	w.kubectl("", "rollout", "restart", "-n", "$NS", "deployment/a")
	syncsAsShown(w, "name: old")
	w.wantField("Deployment/a", containerPath+"[*].name", "new")
	output{w: w, text: w.field("Deployment/a", ".spec.template.metadata.annotations")}.has("restartedAt")

	// A field that somebody only adds changes no declared field, so it stays.
	w.kubectl("", "set", "env", "-n", "$NS", "deployment/a", "DEBUG=1")
	w.channeld(0, "resync")
	w.sync(0).lacks("repaired")
	w.wantField("Deployment/a", containerPath+"[0].env[0].name", "DEBUG")
}

func TestASecretThatIsChangedThroughStringDataIsRepaired(t *testing.T) {
	w := newWorld(t)
	w.write("a.yaml", secret("a", `stringData: {ours: a, filled: ""}`))
	d := w.run()
	d.awaitLog(passFinished)
	for range 2 {
		w.kubectl(secret("a", "stringData: {ours: b}"), "apply", "--server-side", "--force-conflicts", "-n", "$NS", "-f", "-")
		w.awaitField("Secret/a", ".data.ours", "YQ==")
	}
	w.apply("operator", secret("a", "stringData: {filled: b}"))
	d.resync()
	w.wantField("Secret/a", ".data.filled", "Yg==")
}

func TestKeysWithNoValueAreDroppedUnlessTheSchemaKeepsThem(t *testing.T) {
	w := newWorld(t)
	moreFields := `extra: {type: object, properties: {b: {type: string}}},
  values: {type: object, x-kubernetes-preserve-unknown-fields: true}`
	open := strings.Replace(widgets, "colour: {type: string}", moreFields, 1)
	w.write("a.yaml",
		object("v1", "ResourceQuota", "a", "spec: {hard: {pods: null, secrets: '9'}}"),
		open,
		widget("a", "spec: {extra: null, size: null, values: {stays: null}}"),
	)
	w.sync(0)
	w.wantField("ResourceQuota/a", ".spec.hard", `{"secrets":"9"}`)
	w.wantField(widgetRef("a"), ".spec", `{"values":{"stays":null}}`)
	w.channeld(0, "resync")
	w.sync(0).has("3 unchanged")
}

func TestAdoptingWhatKubectlMadeChangesNothing(t *testing.T) {
	w := newWorld(t)
	tagged := strings.Replace(deployment("a", "replicas: 0,", ""), "image: app", "image: 'app:1'", 1)
	w.kubectl(deployment("a", "replicas: 0,", ""), "apply", "-n", "$NS", "-f", "-")
	w.write("deployment.yaml", tagged)
	labelled := strings.Replace(job("suspend: true,", "job"),
		"template: {", "template: {metadata: {labels: {team: a}}, ", 1)
	w.write("job.yaml", labelled)
	w.write("text.yaml", strings.TrimSpace(configMap("text", "data:\n  text: |\n    the file ends here")))
	w.kubectl("", "apply", "-n", "$NS", "-f", w.dir)
	w.wantField("Deployment/a", containerPath+"[0].imagePullPolicy", "Always")
	w.channeld(1, "diff", w.dir).lacks("with changes", "@@")
	w.sync(0).has("3 adopted").lacks("with changes")
	w.wantField("Job/a", ".metadata.labels.team", "a")
}

func TestAResourceMovesToAVersionWithOneMoreField(t *testing.T) {
	w := newWorld(t)
	v2 := strings.Replace(widgetVersion("v2", true), "size:", "shape: {type: string}, size:", 1)
	both := definition(widgetVersion("v1", false), v2)
	w.write("a.yaml", both, widget("a", "spec: {size: 1}"))
	w.sync(0)
	w.write("a.yaml", both, object("$NS.test/v2", "Widget", "a", "spec: {size: 1, shape: round}"))
	syncsAsShown(w, "+  shape: round")
	w.wantField(widgetRef("a"), ".spec.shape", "round")
}

func TestAWebhookThatReplacesTheMarksIsReportedWithBackoff(t *testing.T) {
	for _, field := range []string{"labels", "annotations"} {
		t.Run(field, func(t *testing.T) {
			w := newWorld(t)
			var applies atomic.Int64
			// The proxy plays the webhook.
			w.proxied().Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
				var applied unstructured.Unstructured
				isApply := r.Method == http.MethodPatch && strings.HasSuffix(r.URL.Path, "/configmaps/a")
				if isApply && json.NewDecoder(r.Body).Decode(&applied) == nil {
					stamp := map[string]string{"stamp": fmt.Sprint(applies.Add(1))}
					_ = unstructured.SetNestedStringMap(applied.Object, stamp, "metadata", field) // metadata is a map
					body, _ := applied.MarshalJSON()                                              // it was JSON
					r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
				}
				next.ServeHTTP(rw, r)
			})
			w.write("a.yaml", configMap("a"))
			w.run()
			w.awaitStatus("Failed", "admission removes or rewrites")
			awaitRenewals(w, 3)
			if count := applies.Load(); count > 20 {
				t.Errorf("it was applied %d times", count)
			}
		})
	}
}
