package cluster

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"channeld.io/channeld/pkg/manifest"
)

// Object holds the metadata of a live object that decisions need. It has none of the object's content.
type Object struct {
	manifest.ID
	UID             types.UID
	ResourceVersion string
	Labels          map[string]string
	Annotations     map[string]string
	Owners          []metav1.OwnerReference
	Finalizers      []string
	Terminating     bool
	// Managers are the field managers that have written to the object, apart from its status.
	Managers []string
}

// Describe returns the Object for a live object of a kind.
func Describe(kind schema.GroupKind, live metav1.Object) *Object {
	o := &Object{
		ID:              manifest.NewID(kind, live.GetNamespace(), live.GetName()),
		UID:             live.GetUID(),
		ResourceVersion: live.GetResourceVersion(),
		Labels:          live.GetLabels(),
		Owners:          live.GetOwnerReferences(),
		Finalizers:      live.GetFinalizers(),
		Terminating:     live.GetDeletionTimestamp() != nil,
	}
	for key, value := range live.GetAnnotations() {
		if o.Annotations == nil {
			o.Annotations = map[string]string{}
		}
		if key != manifest.LastAppliedAnnotation {
			o.Annotations[key] = value
		}
	}
	for _, entry := range live.GetManagedFields() {
		if entry.Subresource != "status" && !slices.Contains(o.Managers, entry.Manager) {
			o.Managers = append(o.Managers, entry.Manager)
		}
	}
	return o
}

// Marks returns channeld's marks on the object. They are empty if it has none,
// or if they were copied from another object.
func (o *Object) Marks() manifest.Marks {
	if !o.HasKey(o.Annotations[manifest.IDAnnotation]) {
		return manifest.Marks{}
	}
	return manifest.Marks{
		Channel:        o.Labels[manifest.ChannelLabel],
		Addon:          o.Labels[manifest.AddonLabel],
		File:           o.Annotations[manifest.FileAnnotation],
		Hash:           o.Annotations[manifest.HashAnnotation],
		StateNamespace: o.Annotations[manifest.StateAnnotation],
		Shared:         o.Annotations[manifest.SharedAnnotation] != "",
	}
}

// Marker returns the first of the markers that the object bears, or "".
func (o *Object) Marker(markers manifest.Markers) string {
	return markers.In(o.Labels, o.Annotations)
}
