package e2e

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"channeld.io/channeld/internal/testing/testcluster"
)

// newCABundle returns a new certificate in base64. The server checks the caBundle of a CRD.
func newCABundle(t *testing.T) string {
	t.Helper()
	public, private, err := ed25519.GenerateKey(rand.Reader)
	must(t, err)
	template := &x509.Certificate{IsCA: true, BasicConstraintsValid: true}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	must(t, err)
	return base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}))
}

// bundleHolder is an object with a caBundle that an injector overwrites.
type bundleHolder struct {
	ref string
	// pointer is the JSON pointer to the caBundle.
	pointer string
	// template is the source, with $LABEL and $BUNDLE to fill in.
	template string
}

const webhookHolder = `apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: $NS, labels: {edition: $LABEL}}
webhooks:
- name: check.test.io
  sideEffects: None
  admissionReviewVersions: [v1]
  clientConfig: {service: {name: none, namespace: $NS}, caBundle: "$BUNDLE"}
`

const conversionHolder = `apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.$NS.test, labels: {edition: $LABEL}}
spec:
  group: $NS.test
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
  conversion:
    strategy: Webhook
    webhook:
      conversionReviewVersions: [v1]
      clientConfig: {service: {name: none, namespace: $NS}, caBundle: "$BUNDLE"}
`

const apiServiceHolder = `apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1.$NS.test, labels: {edition: $LABEL}}
spec:
  group: $NS.test
  version: v1
  groupPriorityMinimum: 100
  versionPriority: 100
  service: {name: none, namespace: $NS}
  caBundle: "$BUNDLE"
`

var (
	injectedWebhook = bundleHolder{
		"ValidatingWebhookConfiguration/$NS", "/webhooks/0/clientConfig/caBundle", webhookHolder,
	}
	injectedConversion = bundleHolder{widgetsRef, "/spec/conversion/webhook/clientConfig/caBundle", conversionHolder}
	injectedAPIService = bundleHolder{"APIService/v1.$NS.test", "/spec/caBundle", apiServiceHolder}
	injectedResource   = bundleHolder{
		widgetRef("a"), "/spec/caBundle",
		strings.Replace(widgets, "colour:", "caBundle:", 1) + "---\n" +
			widget("a, labels: {edition: $LABEL}", `spec: {caBundle: "$BUNDLE"}`),
	}
)

func (h bundleHolder) declare(w *world, label, bundle string) {
	w.t.Helper()
	w.write("a.yaml", strings.NewReplacer("$LABEL", label, "$BUNDLE", bundle).Replace(h.template))
}

func (h bundleHolder) inject(w *world, bundle string) {
	w.t.Helper()
	w.patch("cainjector", h.ref, fmt.Sprintf(`[{"op":"add","path":%q,"value":%q}]`, h.pointer, bundle))
}

func (h bundleHolder) want(w *world, bundle string) {
	w.t.Helper()
	w.wantField(h.ref, strings.NewReplacer("/0", "[0]", "/", ".").Replace(h.pointer), bundle)
}

// syncs checks that both forms of diff foretell whether the caBundle changes, and then that sync leaves a bundle.
func (h bundleHolder) syncs(w *world, changes bool, bundle string) {
	w.t.Helper()
	for _, args := range [][]string{{"diff", w.dir}, {"diff", w.dir, "--read-only"}} {
		shown := w.try(args...)
		if shown.code > 1 {
			shown.exits(1)
		}
		addsBundle := false
		for line := range strings.Lines(shown.stdout) {
			addsBundle = addsBundle || strings.HasPrefix(line, "+") && strings.Contains(line, "caBundle")
		}
		if addsBundle != changes {
			w.t.Fatalf("%v shows a new caBundle: %t, want %t:\n%s", args, addsBundle, changes, shown.text)
		}
	}
	w.sync(0)
	h.want(w, bundle)
	w.writesNothing(func() { w.sync(0) })
}

func (h bundleHolder) followsTheManifestOnlyWhenThatChanges(t *testing.T, w *world) {
	first, second, injected := newCABundle(t), newCABundle(t), newCABundle(t)
	h.declare(w, "a", first)
	w.sync(0)
	h.inject(w, injected)
	w.sync(0)
	h.want(w, injected)

	h.declare(w, "b", first)
	h.syncs(w, false, injected)
	h.declare(w, "b", second)
	h.syncs(w, true, second)

	h.inject(w, injected)
	w.channeld(0, "resync")
	w.sync(0)
	h.want(w, injected)
	for _, blank := range []string{"Cg==", ""} {
		h.declare(w, "c", blank)
		h.syncs(w, false, injected)
	}
	h.declare(w, "c", second)
	h.syncs(w, true, second)
}

func TestAnInjectedCABundleStaysUntilTheManifestsValueChanges(t *testing.T) {
	t.Parallel()
	for name, holder := range map[string]bundleHolder{
		"webhook": injectedWebhook, "conversion": injectedConversion, "custom resource": injectedResource,
	} {
		t.Run(name, func(t *testing.T) { holder.followsTheManifestOnlyWhenThatChanges(t, newWorld(t)) })
	}
}

// An APIService that does not answer would disturb the other tests' discovery.
func TestAnInjectedCABundleOfAnAPIServiceStaysUntilTheManifestsValueChanges(t *testing.T) {
	injectedAPIService.followsTheManifestOnlyWhenThatChanges(t, newWorldAlone(t, testcluster.Options{}))
}

func TestAdoptionLeavesAnInjectedCABundle(t *testing.T) {
	w := newWorld(t)
	declared, injected := newCABundle(t), newCABundle(t)
	injectedWebhook.declare(w, "a", declared)
	w.kubectl("", "apply", "-f", w.dir)
	injectedWebhook.inject(w, injected)
	injectedWebhook.syncs(w, false, injected)
	injectedWebhook.declare(w, "b", declared)
	injectedWebhook.syncs(w, false, injected)
}

func TestAnUpgradeLeavesAnInjectedCABundle(t *testing.T) {
	t.Parallel()
	released := buildReleased(t)
	injected, certificate := newCABundle(t), newCABundle(t)
	for name, test := range map[string]struct {
		holder            bundleHolder
		first, next, want string
	}{
		"an empty value":           {injectedWebhook, "", "", injected},
		"a placeholder":            {injectedWebhook, "dG9kbw==", "dG9kbw==", injected},
		"a blank value in a CRD":   {injectedConversion, "Cg==", "Cg==", injected},
		"a new certificate":        {injectedWebhook, "Cg==", certificate, certificate},
		"a new certificate in CRD": {injectedConversion, newCABundle(t), certificate, certificate},
	} {
		t.Run(name, func(t *testing.T) {
			w, h := newWorld(t), test.holder
			h.declare(w, "a", test.first)
			runToEnd(w, newCommand(w, released, "sync", w.dir)).exits(0)
			h.inject(w, injected)
			runToEnd(w, newCommand(w, released, "sync", w.dir)).exits(0)
			metadata := func() string {
				return w.field(h.ref, ".metadata.generation") + w.field(h.ref, ".metadata.annotations")
			}
			before := metadata()
			w.sync(0)
			w.channeld(0, "resync")
			w.sync(0)
			equal(t, "the object's metadata", metadata(), before)

			h.declare(w, "b", test.next)
			h.syncs(w, test.want != injected, test.want)
		})
	}
}

func TestASecretValueThatTheManifestFillsReplacesAControllers(t *testing.T) {
	w := newWorld(t)
	w.write("a.yaml", secret("a", `data: {key: ""}`))
	w.sync(0)
	w.patch("operator", "Secret/a", `{"data":{"key":"YQ=="}}`)
	w.write("a.yaml", secret("a", `data: {key: "", other: Yw==}`))
	w.sync(0)
	w.wantField("Secret/a", ".data.key", "YQ==")
	w.write("a.yaml", secret("a", "data: {key: Yg==}"))
	w.sync(0)
	w.wantField("Secret/a", ".data.key", "Yg==")
}

// templatedWidgets has the schemas that generators write for a Pod template and for a list with keys.
var templatedWidgets = strings.Replace(widgets, "colour: {type: string}", `
    fixed: {type: string, x-kubernetes-validations: [{rule: self == oldSelf, message: is immutable}]},
    bare: {type: object},
    values: {type: object, x-kubernetes-preserve-unknown-fields: true},
    template: {type: object, properties: {metadata: {type: object, properties: {name: {type: string}}}}},
    parts: {type: array, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [id],
      items: {type: object, required: [id], properties: {id: {type: string}}}}`, 1)

const widgetWithNulls = `spec:
  size: null
  gone: null
  alsoGone: null
  example.com/gone: null
  template: {metadata: {name: a, creationTimestamp: null}}
  parts: [{id: "a]b", gone: null}, {id: c, other: null}]
  fixed: `

func TestANullInAFieldThatTheSchemaLacksIsDroppedAsKubectlDropsIt(t *testing.T) {
	w := newWorld(t)
	withNull := strings.Replace(templatedWidgets, "scope: Namespaced", "scope: Namespaced, gone: null", 1)
	declare := func(metadata, rest string) {
		w.write("a.yaml", withNull, deployment("a", "replicas: 0, gone: null,", ""), widget(metadata, widgetWithNulls+rest))
	}
	shownAndSynced := func() {
		w.t.Helper()
		w.channeld(1, "diff", w.dir, "--read-only").lacks("fail")
		w.channeld(1, "diff", w.dir).lacks("fail")
		w.sync(0)
		w.channeld(0, "diff", w.dir)
		w.channeld(0, "diff", w.dir, "--read-only")
	}
	declare("a", "first")
	shownAndSynced()
	w.kubectl(widget("by-kubectl", widgetWithNulls+"first"), "apply", "-n", "$NS", "-f", "-")
	w.wantField(widgetRef("a"), ".spec", w.field(widgetRef("by-kubectl"), ".spec"))

	declare("a", "first\n  values: {stays: null}")
	shownAndSynced()
	w.wantField(widgetRef("a"), ".spec.values", `{"stays":null}`)
	w.channeld(0, "resync")
	w.sync(0).has("3 unchanged")

	uid := w.uid(widgetRef("a"))
	declare(`a, annotations: {channeld.io/recreate: "true"}`, "second\n  bare: {creationTimestamp: null}")
	shownAndSynced()
	equal(t, "whether the object is new", w.uid(widgetRef("a")) != uid, true)
}

func TestAValueInAFieldThatTheSchemaLacksStillFails(t *testing.T) {
	w := newWorld(t)
	w.write("a.yaml", templatedWidgets)
	w.sync(0)
	for body, unknown := range map[string]string{
		"spec: {gone: null, misspelt: 1}":                             "spec.misspelt",
		"spec: {metadata: {creationTimestamp: null}}":                 "spec.metadata",
		"spec: {parts: [{id: a, extra: null}, {id: b, extra: text}]}": `spec.parts[id="b"].extra`,
	} {
		w.write("a.yaml", templatedWidgets, widget("a", body))
		w.sync(1).has("unknown field " + unknown)
		w.try("diff", w.dir).has("unknown field " + unknown)
		// The API server publishes a new CRD's schema a moment after it serves the kind.
		w.eventually("a read-only diff names "+unknown, func() bool {
			return strings.Contains(w.try("diff", w.dir, "--read-only").text, "unknown field "+unknown)
		})

		apply := exec.Command(kubectl, "apply", "-n", w.name, "-f", "-")
		apply.Env = append(os.Environ(), "KUBECONFIG="+w.cluster.Kubeconfig, "KUBECACHEDIR="+t.TempDir())
		apply.Stdin = strings.NewReader(w.expand(widget("a", body)))
		runToEnd(w, apply).exits(1).has("unknown field")
	}
}
