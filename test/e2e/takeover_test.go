package e2e

import (
	"bytes"
	"io"
	"net/http"
	"strings"
	"testing"

	"channeld.io/channeld/internal/testing/testcluster"
)

func TestHooksForOtherOccasionsAreNeverCreated(t *testing.T) {
	w := newWorld(t)
	hook := func(annotation string) string {
		return strings.Replace(job("", "wipe"), "name: a", "name: wipe, annotations: {"+annotation+"}", 1)
	}
	occasions := []string{
		"helm.sh/hook: pre-delete",
		"helm.sh/hook: 'post-delete,pre-rollback'",
		"argocd.argoproj.io/hook: PostDelete",
	}
	for _, annotation := range occasions {
		w.write("chart.yaml", anchor, hook(annotation), barePod("check, annotations: {helm.sh/hook: test}", ""))
		w.sync(0).lacks("created: Job", "created: Pod")
		w.deleted("Job/wipe", "Pod/check")
	}
}

func TestMarkersOfFluxMeanWhatTheyDoThere(t *testing.T) {
	w := newWorld(t)
	const ssa = ", annotations: {kustomize.toolkit.fluxcd.io/ssa: "
	w.apply("kustomize-controller",
		secret("token", "stringData: {token: changeme}"),
		configMap("paused", "data: {a: git}"),
	)
	w.patch("operator", "Secret/token", `{"stringData":{"token":"`+marked+`"}}`)
	pause := `{"metadata":{"annotations":{"kustomize.toolkit.fluxcd.io/reconcile":"disabled"}},"data":{"a":"by hand"}}`
	w.patch("kubectl-edit", "ConfigMap/paused", pause)
	w.kubectl(configMap("settings", "data: {theirs: x}"), "apply", "-n", "$NS", "-f", "-")
	filled := w.field("Secret/token", ".data.token")

	w.write("app.yaml",
		secret("token"+ssa+"IfNotPresent}", "stringData: {token: changeme}"),
		configMap("elsewhere"+ssa+"Ignore}"),
		configMap("settings"+ssa+"merge}", "data: {ours: x}"), configMap("paused", "data: {a: git}"))
	w.sync(0)
	d := w.run()
	d.awaitLog(passFinished)
	d.resync()
	w.wantField("Secret/token", ".data.token", filled)
	w.deleted("ConfigMap/elsewhere")
	w.wantField("ConfigMap/settings", ".data", `{"ours":"x","theirs":"x"}`)
	w.wantField("ConfigMap/paused", ".data.a", "by hand")
}

func TestCiphertextInAGeneratorIsNeverApplied(t *testing.T) {
	const value = "ENC[AES256_GCM,data:AAAA,iv:AAAA,tag:AAAA,type:str]"
	for name, source := range map[string]files{
		"envs":  {"db.env": "password=" + value + "\nsops_mac=" + value + "\nsops_version=3.9.0\n"},
		"files": {"db.env": `{"data": "` + value + `", "sops": {"mac": "` + value + `", "version": "3.9.0"}}`},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.apply("kustomize-controller", secret("db", "stringData: {password: "+marked+"}"))
			before := w.field("Secret/db", ".metadata.resourceVersion")
			w.write("db/db.env", source["db.env"])
			w.write("db/kustomization.yaml",
				"secretGenerator: [{name: db, "+name+": [db.env], options: {disableNameSuffixHash: true}}]")
			w.sync(1).has("db.env", "SOPS")
			w.wantField("Secret/db", ".metadata.resourceVersion", before)
		})
	}
}

func TestAVariableThatFluxHasFilledIsNotOverwritten(t *testing.T) {
	w := newWorld(t)
	const byFlux = ", labels: {kustomize.toolkit.fluxcd.io/name: apps, kustomize.toolkit.fluxcd.io/namespace: flux-system}"
	script := "data: {run: 'echo ${HOME}'}"
	w.apply("kustomize-controller",
		configMap("site"+byFlux, "data: {host: www.example.com}"),
		configMap("script"+byFlux, script),
	)
	w.write("a.yaml", configMap("site", "data: {host: 'www.${DOMAIN}'}"), configMap("script", script))
	w.sync(1).has("ConfigMap $NS/site", "DOMAIN", "adopted: ConfigMap $NS/script")
	w.wantField("ConfigMap/site", ".data.host", "www.example.com")
}

func TestAJobThatAdmissionRewroteIsNotRunAgain(t *testing.T) {
	w := newWorld(t)
	// The proxy plays an admission policy that points the images of new objects to a mirror.
	w.proxied().Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if strings.HasSuffix(r.URL.Path, "/jobs/a") && r.Method == http.MethodPatch && w.get("Job/a") == nil {
			body, _ := io.ReadAll(r.Body) // a short body fails the apply
			body = bytes.ReplaceAll(body, []byte("upstream"), []byte("mirror"))
			r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
		}
		next.ServeHTTP(rw, r)
	})
	w.write("a.yaml", job("completions: 0,", "upstream"))
	d := w.run()
	w.awaitField("Job/a", `.status.conditions[?(@.type=="Complete")].status`, "True")
	uid := w.uid("Job/a")
	d.resync()
	d.resync()
	w.wantField("Job/a", ".metadata.uid", uid)
	w.wantField("Job/a", ".spec.template.spec.containers[0].image", "mirror")
	d.log().lacks(`"repaired"`, `"failed"`)
}

func TestAdviceForAClaimOrADefinitionKeepsTheData(t *testing.T) {
	w := newWorldAlone(t, testcluster.Options{})
	w.apply("test", object("storage.k8s.io/v1", "StorageClass", "disk", "provisioner: test.io/disk",
		"allowVolumeExpansion: true"))
	w.write("claim.yaml", strings.Replace(claim("data"), "spec: {", "spec: {storageClassName: disk, ", 1))
	w.write("definition.yaml", widgets)
	w.write("widget.yaml", widget("a, annotations: {channeld.io/prune: keep}"))
	w.sync(0)
	w.patch("binder", "PersistentVolumeClaim/data", `{"status":{"phase":"Bound","capacity":{"storage":"1Gi"}}}`, "status")
	w.patch("kubectl-edit", "PersistentVolumeClaim/data", `{"spec":{"resources":{"requests":{"storage":"5Gi"}}}}`)
	w.patch("resizer", "PersistentVolumeClaim/data", `{"status":{"capacity":{"storage":"5Gi"}}}`, "status")
	w.remove("widget.yaml")
	w.write("definition.yaml", definition(widgetVersion("v2", true)))
	w.sync(1).has("2 failed", "write that size in the manifest", "keep that version").lacks("allow", "recreate")
}
