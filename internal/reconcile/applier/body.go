package applier

import (
	"bytes"
	"encoding/json"
	"maps"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"channeld.io/channeld/internal/reconcile/applier/nulls"
	"channeld.io/channeld/pkg/manifest"
)

// prepareBody makes the manifest into what kubectl would have created from it, and
// notes on it which fields it has. An object that an earlier version applied gets
// neither until its manifest changes: an upgrade rewrites nothing.
func (a *attempt) prepareBody() {
	a.prepareFields()
	if a.CreateOnly || !bytes.Contains(a.Object.JSON(), []byte(`"caBundle":"`)) {
		return
	}
	recorded := ""
	if a.Live != nil {
		recorded = a.Live.Annotations[manifest.CABundlesAnnotation]
	}
	if a.sameManifest() && recorded == "" {
		return
	}
	a.desired = a.manifest()
	bundles := caBundlesIn(a.desired.Object)
	if len(bundles) > 0 {
		a.desired.SetAnnotations(with(a.desired.GetAnnotations(), manifest.CABundlesAnnotation, bundles.String()))
	}
	if a.Live != nil && a.Live.Marks().Channel != "" && !a.sameManifest() {
		a.changedBundles = bundles.changedSince(recorded)
	}
}

func (a *attempt) prepareFields() {
	if a.Live != nil && a.Live.Marks().Channel != "" {
		a.previous = parseDeclared(a.Live.Annotations[manifest.FieldsAnnotation])
	}
	kind := a.Object.GroupKind()
	// A definition is large, and what matters of it is one field to the server.
	if kind == manifest.CRD || a.sameManifest() && a.previous == nil {
		return
	}
	a.desired = a.Object.Unstructured()
	if manifest.StageOf(kind) != manifest.StageCustom {
		nulls.DropAll(a.desired.Object)
	}
	if kind == manifest.Job {
		defaultJobLabels(a.desired)
	}
	if a.CreateOnly {
		return
	}
	a.declared = declaredIn(withoutIdentity(a.desired))
	if len(a.declared) > maxDeclared {
		return
	}
	a.desired.SetAnnotations(with(a.desired.GetAnnotations(), manifest.FieldsAnnotation, a.declared.String()))
	if count, found := replicasOf(a.desired); found {
		a.desired.SetAnnotations(with(a.desired.GetAnnotations(), manifest.ReplicasAnnotation, count))
	}
}

func (a *attempt) sameManifest() bool {
	return a.Live != nil && a.Live.Marks().Hash == a.Object.Annotations[manifest.HashAnnotation]
}

// manifest returns what is to be applied, before any yields. The caller may change it.
func (a *attempt) manifest() *unstructured.Unstructured {
	if a.desired == nil {
		return a.Object.Unstructured()
	}
	return a.desired.DeepCopy()
}

func (a *attempt) manifestJSON() ([]byte, error) {
	if a.desired == nil {
		return a.Object.JSON(), nil
	}
	return json.Marshal(a.desired.Object)
}

func with(entries map[string]string, key, value string) map[string]string {
	entries[key] = value
	return entries
}

// withoutIdentity leaves out the fields that every manifest has.
func withoutIdentity(object *unstructured.Unstructured) map[string]any {
	fields := maps.Clone(object.Object)
	metadata, _ := fields["metadata"].(map[string]any)
	metadata = maps.Clone(metadata)
	metadata["labels"] = withoutKeys(metadata["labels"], manifest.MarkLabels...)
	metadata["annotations"] = withoutKeys(metadata["annotations"], manifest.MarkAnnotations...)
	fields["metadata"] = withoutKeys(metadata, "name", "namespace")
	return withoutKeys(fields, "apiVersion", "kind", "status")
}

func withoutKeys(node any, keys ...string) map[string]any {
	fields, _ := node.(map[string]any)
	fields = maps.Clone(fields)
	for _, key := range keys {
		delete(fields, key)
	}
	return fields
}

// defaultJobLabels gives a Job with no labels its template's. The server would, but for our marks.
func defaultJobLabels(job *unstructured.Unstructured) {
	labels := job.GetLabels()
	if len(labels) == len(manifest.MarkLabels) {
		inherited, _, _ := unstructured.NestedStringMap(job.Object, "spec", "template", "metadata", "labels")
		maps.Copy(labels, inherited)
		maps.Copy(labels, job.GetLabels())
		job.SetLabels(labels)
	}
}
