package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"
)

func TestUsageErrorsNameTheFlagAndExitWithTwo(t *testing.T) {
	w := newWorld(t)
	for line, want := range map[string]string{
		"sync":                            "accepts 1 arg",
		"snyc .":                          "Did you mean this?",
		"sync . --channel Not_Valid":      `as in "not-valid"`,
		"sync . --prune-limit 120":        "from 0% to 100%",
		"run . --interval 0s":             "--interval",
		"sync . --log-format xml":         "use text or json",
		"validate . -o toml":              "use json or yaml",
		"validate http://example.invalid": "--allow-http",
		"validate ftp://host/key":         "only https, http",
		"prune":                           "needs a subcommand",
		"status --revision abcdef":        "goes with --wait",
	} {
		w.channeld(2, strings.Fields(line)...).has(want)
	}
	w.channeld(0, "--version").has("channeld version")
	w.channeld(0, "completion", "bash").has("__start_channeld")
}

func TestWithNoClusterConfiguredTheErrorSaysSo(t *testing.T) {
	w := newWorld(t)
	w.write("a.yaml", anchor)
	w.env = []string{"KUBECONFIG=", "HOME=" + t.TempDir(), "KUBERNETES_SERVICE_HOST="}
	w.sync(1).has("no cluster is configured").lacks("8080")
	w.channeld(0, "validate", w.dir).has("1 addon, 1 object")
	w.sync(1, "--kubeconfig", w.kubeconfig, "--context", "other").has(`"other" does not exist`)
	w.sync(0, "--kubeconfig", w.kubeconfig)
}

// requireToken sends the world's commands through a proxy that accepts only the token in the returned value.
func requireToken(w *world, user *api.AuthInfo) *atomic.Value {
	var token atomic.Value
	w.proxied().Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Header.Get("Authorization") != fmt.Sprint("Bearer ", token.Load()) {
			refuse(rw, http.StatusUnauthorized, "Unauthorized")
			return
		}
		r.Header.Del("Authorization")
		next.ServeHTTP(rw, r)
	})
	config, err := clientcmd.LoadFromFile(w.kubeconfig)
	must(w.t, err)
	config.AuthInfos[config.CurrentContext] = user
	must(w.t, clientcmd.WriteToFile(*config, w.kubeconfig))
	return &token
}

func TestAnExecCredentialIsUsedAndMayRotate(t *testing.T) {
	w := newWorld(t)
	credential := filepath.Join(t.TempDir(), "credential")
	const version = "client.authentication.k8s.io/v1"
	plugin := &api.ExecConfig{
		APIVersion:      version,
		Command:         "cat",
		Args:            []string{credential},
		InteractiveMode: api.NeverExecInteractiveMode,
	}
	accepted := requireToken(w, &api.AuthInfo{Exec: plugin})
	rotate := func(token string) {
		writeFile(t, credential, `{"apiVersion":"`+version+`","kind":"ExecCredential","status":{"token":"`+token+`"}}`)
		accepted.Store(token)
	}
	rotate("first")
	w.write("a.yaml", anchor)
	w.run().awaitLog(passFinished)
	rotate("second")
	w.write("b.yaml", configMap("b"))
	w.awaitPresent("ConfigMap/b")
}

func TestAnOIDCCredentialIsUsed(t *testing.T) {
	w := newWorld(t)
	// The token's claims are {"exp":4102444800}, so the client never asks the issuer for a new token.
	const token = "e30.eyJleHAiOjQxMDI0NDQ4MDB9.c2ln"
	requireToken(w, &api.AuthInfo{AuthProvider: &api.AuthProviderConfig{
		Name: "oidc", Config: map[string]string{
			"idp-issuer-url": "https://issuer.invalid",
			"client-id":      "channeld",
			"id-token":       token,
		},
	}}).Store(token)
	w.write("a.yaml", anchor)
	w.sync(0)
}

func TestValidateReportsEveryErrorAndPrintsObjects(t *testing.T) {
	w := newWorld(t)
	w.write("a.yaml", configMap("a, labels: {canary: true}"), "kind: Secret")
	w.write("b/c.yaml", "apiVersion: [")
	w.write("values.yaml", "replicas: 2")
	w.channeld(1, "validate", w.dir).has(`a.yaml:3: ConfigMap a: label "canary" is true, not a string: quote it`,
		"a.yaml:7: apiVersion is missing", "b/c.yaml:1: invalid YAML", "notice: values.yaml: skipped")

	w.remove("b")
	w.write("a.yaml", configMap("a", "data: {a: b}"), secret("a", "stringData: {a: hunter2}"))
	w.channeld(0, "validate", w.dir, "-o", "yaml").has("namespace: $NS", "a: '***'").lacks("aHVudGVy")
	var list struct{ Items []json.RawMessage }
	must(t, json.Unmarshal([]byte(w.channeld(0, "validate", w.dir, "-o", "json").stdout), &list))
	equal(t, "the number of objects", len(list.Items), 2)
}

func TestEveryLogLineIsJSONIfAsked(t *testing.T) {
	w := newWorld(t)
	// Kustomize prints its warning on deprecated fields by itself.
	w.write("kustomization.yaml", "commonLabels: {a: b}\nresources: [a.yaml]")
	w.write("a.yaml", anchor)
	d := w.run("-v", "9")
	d.awaitLog(passFinished)
	d.awaitLog("commonLabels")
	d.stop()
	for line := range strings.Lines(d.log().text + w.channeld(1, "validate", "missing", "--log-format", "json").text) {
		if !json.Valid([]byte(line)) {
			t.Errorf("not JSON: %s", line)
		}
	}
}

func TestAnyLegalNameWorks(t *testing.T) {
	w := newWorld(t)
	w.write("keep.yaml", anchor)
	names := []string{
		"My Addon (copy).YAML",
		"日本語.yml",
		"a,b=c!.json",
		strings.Repeat("long", 40) + ".yaml",
		"-dash-.yaml",
		"a b.yaml",
		"a+b.yaml",
	}
	for i, name := range names {
		role := `{"apiVersion":"rbac.authorization.k8s.io/v1","kind":"Role","metadata":{"name":"system:a b,c=d?#é%d"}}`
		w.write(name, fmt.Sprintf(role, i))
	}
	w.write("long.yaml", configMap(strings.Repeat("a", 253), `data: {text: "delete \x7f, next line \N, bell \a, 😀"}`))
	w.sync(0).has("9 created")
	w.wantField("ConfigMap/"+strings.Repeat("a", 253), ".data.text", "delete \x7f, next line \u0085, bell \a, 😀")
	w.channeld(0, "status").has("My Addon (copy)", "日本語")
	w.writesNothing(func() { w.sync(0) })
	w.remove(append(names, "long.yaml")...)
	w.sync(0).has("8 deleted")

	odd := filepath.Join(t.TempDir(), "My Cluster_"+w.name)
	must(t, os.Mkdir(odd, 0o750))
	writeFile(t, odd+"/a.yaml", configMap("odd"))
	w.channeld(0, "sync", odd).has("channel my-cluster-$NS at")
}

func TestAManifestSavedFromALiveClusterWorks(t *testing.T) {
	w := newWorld(t)
	w.write("a.yaml",
		deployment("a", "", ""),
		job("", "one"),
		service("a", "ports: [{port: 80}]"),
		secret("a", "stringData: {a: b}"),
	)
	w.sync(0, "--channel", "$NS-before")
	saved := w.kubectl("", "get", "-n", "$NS", "deployment/a", "job/a", "service/a", "secret/a",
		"-o", "yaml", "--show-managed-fields").stdout
	w.channeld(0, "uninstall", "--all", "--wait")
	w.write("a.yaml", saved)
	w.sync(0).has("4 created")
	w.writesNothing(func() { w.sync(0) })
}
