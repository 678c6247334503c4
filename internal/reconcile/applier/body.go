package applier

import (
	"context"
	"encoding/json"
	"maps"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"channeld.io/channeld/internal/base/untyped"
	"channeld.io/channeld/internal/reconcile/applier/nulls"
	"channeld.io/channeld/pkg/manifest"
)

// body is what an apply sends: the manifest as kubectl would have created it, with annotations that describe
// the manifest to the next apply.
//
// If an older version of channeld has applied the same manifest, the manifest is sent as it is, so that an
// upgrade rewrites no object.
type body struct {
	object *manifest.Object
	// edited is sent in place of object. It is nil while there is no edit, which saves decoding the object.
	edited *unstructured.Unstructured
	// rewritten, if set, is sent in place of both. See acceptRewrites.
	rewritten []byte

	// unchanged is set if the live object was last applied from this same manifest.
	unchanged bool
	// declared are the fields of this manifest, and previous are the fields of the last one.
	declared, previous declaredFields
	// changedBundles are the caBundle values that differ from the last manifest.
	changedBundles caBundles
}

func newBody(request Request) body {
	b := body{object: request.Object}
	// recorded holds the annotations that the last apply has left.
	var recorded map[string]string
	if request.Live != nil {
		marks := request.Live.Marks()
		b.unchanged = marks.Hash == b.object.Annotations[manifest.HashAnnotation]
		if marks.Channel != "" {
			recorded = request.Live.Annotations
		}
	}
	b.previous = parseDeclared(recorded[manifest.FieldsAnnotation])
	// A CRD is sent as it is. It is large, and the server treats its versions as a single field.
	if b.object.GroupKind() != manifest.CRD && (!b.unchanged || b.previous != nil) {
		b.normalize()
		if !request.CreateOnly {
			b.recordFields()
		}
	}
	if !request.CreateOnly {
		b.recordCABundles(recorded)
	}
	return b
}

func (b *body) normalize() {
	b.edited = b.object.Unstructured()
	kind := b.object.GroupKind()
	if manifest.StageOf(kind) != manifest.StageCustom {
		nulls.DropAll(b.edited.Object)
	}
	if kind == manifest.Job {
		defaultJobLabels(b.edited)
	}
}

func (b *body) recordFields() {
	b.declared = declaredIn(withoutIdentity(b.edited))
	if len(b.declared) > maxDeclared {
		return
	}
	b.annotate(manifest.FieldsAnnotation, b.declared.String())
	if count, found := replicasOf(b.edited); found {
		b.annotate(manifest.ReplicasAnnotation, count)
	}
}

// recordCABundles takes the annotations of the last apply, or nil if channeld has never applied the object.
func (b *body) recordCABundles(recorded map[string]string) {
	previous := recorded[manifest.CABundlesAnnotation]
	if b.unchanged && previous == "" || !b.object.Mentions(`"caBundle":"`) {
		return
	}
	bundles := caBundlesIn(b.decoded().Object)
	if len(bundles) > 0 {
		b.annotate(manifest.CABundlesAnnotation, bundles.String())
	}
	if recorded != nil && !b.unchanged {
		b.changedBundles = bundles.changedSince(previous)
	}
}

func (b *body) annotate(key, value string) {
	if b.edited == nil {
		b.edited = b.object.Unstructured()
	}
	annotations := b.edited.GetAnnotations()
	annotations[key] = value
	b.edited.SetAnnotations(annotations)
}

// decoded returns a copy of the body, which the caller may change.
func (b *body) decoded() *unstructured.Unstructured {
	if b.edited == nil {
		return b.object.Unstructured()
	}
	return b.edited.DeepCopy()
}

func (b *body) encoded() ([]byte, error) {
	if b.edited == nil {
		return b.object.JSON(), nil
	}
	return json.Marshal(b.edited.Object)
}

// sendWithoutRefusedNulls calls send until the server refuses no more nulls, and drops those nulls in between.
// The schema of a custom resource may keep some nulls, and only the server's refusal tells which ones it does not.
func (b *body) sendWithoutRefusedNulls(
	ctx context.Context, send func(context.Context) (metav1.Object, error),
) (metav1.Object, error) {
	for {
		stored, err := send(ctx)
		if err == nil {
			return stored, nil
		}
		cleaned := b.decoded()
		if !nulls.DropRefused(cleaned.Object, err) {
			return stored, err
		}
		b.edited = cleaned
	}
}

// withoutIdentity leaves out the fields that every manifest has.
func withoutIdentity(object *unstructured.Unstructured) map[string]any {
	fields := maps.Clone(object.Object)
	metadata := maps.Clone(untyped.Map(fields, "metadata"))
	metadata["labels"] = withoutKeys(metadata["labels"], manifest.MarkLabels...)
	metadata["annotations"] = withoutKeys(metadata["annotations"], manifest.MarkAnnotations...)
	fields["metadata"] = withoutKeys(metadata, "name", "namespace")
	return withoutKeys(fields, "apiVersion", "kind", "status")
}

func withoutKeys(node any, keys ...string) map[string]any {
	fields := maps.Clone(untyped.Map(node))
	for _, key := range keys {
		delete(fields, key)
	}
	return fields
}

// defaultJobLabels copies the labels of a Job's template to a Job that has none. The server would do so itself, but
// it sees channeld's marks as labels.
func defaultJobLabels(job *unstructured.Unstructured) {
	labels := job.GetLabels()
	if len(labels) == len(manifest.MarkLabels) {
		inherited, _, _ := unstructured.NestedStringMap(job.Object, "spec", "template", "metadata", "labels")
		maps.Copy(labels, inherited)
		maps.Copy(labels, job.GetLabels())
		job.SetLabels(labels)
	}
}
