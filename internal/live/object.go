package live

import (
	"bytes"
	"errors"
	"hash/fnv"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"channeld.io/channeld/internal/health"
	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
	"channeld.io/channeld/pkg/pruner"
)

// Object is the summary of a live object.
type Object struct {
	*cluster.Object
	// Fields is a digest of the set of fields that channeld's apply owns, or 0 if it owns no field. When another writer
	// changes or removes such a field, the server takes the field out of the set. So a change of Fields shows drift, and
	// channeld needs no knowledge of default values.
	Fields uint64
	// LastWriter is the other field manager that wrote most recently.
	LastWriter string
	// Overwritten is set for a Secret if another writer has written one of channeld's keys through stringData.
	Overwritten  bool
	OwnsReplicas bool

	health.Status
	// Observed is set once a controller has written the object's status.
	Observed bool
	// Unseen is set while the object is not ready and its controller has not observed the latest generation.
	Unseen bool
}

// Summarize reduces an object, or its metadata, to a summary.
func Summarize(kind schema.GroupKind, whole metav1.Object) *Object {
	o := &Object{Object: cluster.Describe(kind, whole)}
	var latest time.Time
	for _, entry := range whole.GetManagedFields() {
		switch {
		case entry.Subresource == "status":
			o.Observed = true
		case cluster.IsOurs(entry):
			o.Fields = digestFields(entry.FieldsV1.GetRawBytes())
			o.OwnsReplicas = bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:replicas"`))
		case entry.Manager != cluster.FieldManager && entry.Time != nil && !entry.Time.Time.Before(latest):
			o.LastWriter, latest = entry.Manager, entry.Time.Time
		}
	}
	if kind == manifest.Secret && isOverwritten(whole.GetManagedFields()) {
		o.Overwritten = true
		o.Fields++
	}
	content, isWhole := whole.(*unstructured.Unstructured)
	switch {
	case isWhole && needsContent(kind):
		o.Status = health.Of(content)
		observed, _, _ := unstructured.NestedInt64(content.Object, "status", "observedGeneration")
		o.Unseen = o.Unready != "" && observed < content.GetGeneration()
	case manifest.HasHealth(kind) && o.Annotations[manifest.ReadyWhenAnnotation] != manifest.ReadyAlways:
		o.Unready = "no status yet"
	}
	return o
}

// needsContent reports whether the whole objects of a kind are watched, and not only their metadata. The status of a
// Namespace is needed because it says what keeps the Namespace terminating.
func needsContent(kind schema.GroupKind) bool {
	return manifest.HasHealth(kind) || kind == manifest.Namespace
}

func isOverwritten(entries []metav1.ManagedFieldsEntry) bool {
	for _, entry := range entries {
		for _, key := range cluster.StringDataKeys(entry) {
			if cluster.OwnedBy(entries, cluster.IsOurs).Has(fieldpath.MakePathOrDie("data", key)) {
				return true
			}
		}
	}
	return false
}

// TerminatingReason says what an object that is being deleted waits for.
func (o *Object) TerminatingReason() string {
	if o.GroupKind() == manifest.Namespace && o.Unready != "" {
		return pruner.TerminatingReason(o.Object) + ": " + o.Unready
	}
	return pruner.TerminatingReason(o.Object)
}

// digestFields returns a digest of a managedFields set. It ignores the order and escaping of keys, which differ
// between protobuf and JSON replies. Records store the result, so the algorithm must not change.
func digestFields(encoded []byte) uint64 {
	// The server never repeats a key, and the check for repeated keys would take most of the time.
	digest, err := digestTree(jsontext.NewDecoder(bytes.NewBuffer(encoded), jsontext.AllowDuplicateNames(true)), 1)
	if err != nil {
		return 0
	}
	return digest
}

// digestTree reads one JSON object of fields. path is the digest of the path to that object.
func digestTree(fields *jsontext.Decoder, path uint64) (uint64, error) {
	if opening, err := fields.ReadToken(); err != nil || opening.Kind() != '{' {
		return 0, errors.New("this is no object of fields")
	}
	sum := path
	for {
		key, err := fields.ReadToken()
		if err != nil || key.Kind() == '}' {
			return sum, err
		}
		h := fnv.New64a()
		h.Write([]byte(key.String()))
		next := (path*31 ^ h.Sum64()) * 0x9e3779b97f4a7c15
		below, err := digestTree(fields, next^next>>29)
		if err != nil {
			return 0, err
		}
		sum += below
	}
}

// AddonLabels returns the addon labels that the objects are marked with, sorted and without duplicates.
func AddonLabels(objects []*Object) []string {
	labels := sets.New[string]()
	for _, object := range objects {
		labels.Insert(object.Marks().Addon)
	}
	return sets.List(labels)
}
