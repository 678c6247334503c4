package e2e

import (
	"fmt"
	"strings"
)

// object returns a manifest. name may be followed by more metadata, as in "a, labels: {x: y}".
func object(apiVersion, kind, name string, body ...string) string {
	return fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata: {name: %s}\n%s\n",
		apiVersion, kind, name, strings.Join(body, "\n"))
}

func configMap(name string, body ...string) string { return object("v1", "ConfigMap", name, body...) }
func secret(name string, body ...string) string    { return object("v1", "Secret", name, body...) }
func namespace(name string) string                 { return object("v1", "Namespace", name) }
func account(name string) string                   { return object("v1", "ServiceAccount", name) }

// configMaps returns ConfigMaps named prefix0, prefix1 and so on, and references to them.
func configMaps(prefix string, count int) (documents, refs []string) {
	for i := range count {
		name := fmt.Sprint(prefix, i)
		documents, refs = append(documents, configMap(name)), append(refs, "ConfigMap/"+name)
	}
	return documents, refs
}

func service(name, spec string) string { return object("v1", "Service", name, "spec: {"+spec+"}") }

func claim(name string) string {
	spec := "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}"
	return object("v1", "PersistentVolumeClaim", name, spec)
}

// deployment returns a Deployment. spec and pod are more fields of its spec and of its Pod's spec, each ending in a
// comma.
func deployment(name, spec, pod string) string {
	app, _, _ := strings.Cut(name, ",")
	return object("apps/v1", "Deployment", name, fmt.Sprintf(
		`spec: {%s selector: {matchLabels: {app: %s}}, template: {metadata: {labels: {app: %[2]s}}, `+
			`spec: {%s containers: [{name: app, image: app}]}}}`, spec, app, pod))
}

// job returns a Job named a.
func job(spec, image string) string {
	template := "{spec: {restartPolicy: Never, containers: [{name: job, image: " + image + "}]}}"
	return object("batch/v1", "Job", "a", "spec: {"+spec+" template: "+template+"}")
}

func binding(name, role string) string {
	return object("rbac.authorization.k8s.io/v1", "RoleBinding", name,
		"roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "+role+"}",
		"subjects: [{kind: ServiceAccount, name: default}]")
}

// widgetVersion is an entry of a definition's versions.
func widgetVersion(name string, storage bool) string {
	return fmt.Sprintf(`{name: %s, served: true, storage: %t, subresources: {status: {}},
  schema: {openAPIV3Schema: {type: object, properties: {
    spec: {type: object, properties: {size: {type: integer}, colour: {type: string}}},
    status: {type: object, x-kubernetes-preserve-unknown-fields: true}}}}}`, name, storage)
}

func definition(versions ...string) string {
	return object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "widgets.$NS.test",
		`spec: {group: $NS.test, scope: Namespaced, names: {kind: Widget, plural: widgets},
  versions: [`+strings.Join(versions, ", ")+"]}")
}

var (
	widgets = definition(widgetVersion("v1", true))
	// slowWidgets are unready until their status says otherwise.
	slowWidgets = strings.Replace(widgets, "x-kubernetes-preserve-unknown-fields: true",
		"default: {}, properties: {observedGeneration: {type: integer, default: 0}}", 1)
)

const widgetsRef = "CustomResourceDefinition/widgets.$NS.test"

func widget(name string, body ...string) string {
	return object("$NS.test/v1", "Widget", name, body...)
}
func widgetRef(name string) string { return "Widget.$NS.test/" + name }

func makeReady(w *world, name string) {
	w.t.Helper()
	generation := w.field(widgetRef(name), ".metadata.generation")
	w.patch("operator", widgetRef(name), `{"status":{"observedGeneration":`+generation+`}}`, "status")
}

// channelFile returns a channel named after the world, of entries in flow style.
func channelFile(entries ...string) string {
	return "kind: Addons\nmetadata: {name: $NS}\nspec:\n  addons:\n  - {" + strings.Join(entries, "}\n  - {") + "}\n"
}

// anchor is an object that stays in the source, so that no brake takes a revision for a wholly new source.
var anchor = configMap("anchor")

// noBackend is the rest of the spec of an APIService whose Service does not exist.
const noBackend = `groupPriorityMinimum: 100, versionPriority: 100, insecureSkipTLSVerify: true,
  service: {name: none, namespace: $NS}`
