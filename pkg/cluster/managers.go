package cluster

import (
	"bytes"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

// FieldManager is the name under which channeld writes.
const FieldManager = "channeld"

// UnknownManager is the server's name for whoever wrote an object before its
// fields were tracked.
const UnknownManager = "before-first-apply"

// Appliers are the field managers of the tools that channeld takes over from.
var Appliers = sets.New(
	"kubectl", "kubectl-client-side-apply", "kubectl-last-applied", "kops",
	"kustomize-controller", "helm", "helm-controller", "argocd-controller",
)

// byHand holds the prefixes of the field manager names of the tools that people edit objects with.
var byHand = []string{"kubectl", "k9s", "Mozilla", "node-fetch", "Lens", "headlamp", "curl"}

// ByHand reports whether a field manager is a tool that people edit with.
func ByHand(manager string) bool {
	isPrefix := func(prefix string) bool { return strings.HasPrefix(manager, prefix) }
	return manager == "oc" || slices.ContainsFunc(byHand, isPrefix)
}

// IsOurs reports whether an entry of managedFields records channeld's server-side apply.
func IsOurs(entry metav1.ManagedFieldsEntry) bool {
	isApply := entry.Operation == metav1.ManagedFieldsOperationApply
	return entry.Manager == FieldManager && isApply && entry.Subresource == ""
}

// FieldsOf returns the fields of an entry. The server has checked that they decode.
func FieldsOf(entry metav1.ManagedFieldsEntry) *fieldpath.Set {
	set := fieldpath.NewSet()
	_ = set.FromJSON(entry.FieldsV1.GetRawReader())
	return set
}

// OwnedBy returns the fields of all the entries that match.
func OwnedBy(entries []metav1.ManagedFieldsEntry, match func(metav1.ManagedFieldsEntry) bool) *fieldpath.Set {
	set := fieldpath.NewSet()
	for _, entry := range entries {
		if match(entry) {
			set = set.Union(FieldsOf(entry))
		}
	}
	return set
}

// OwnsBelow reports whether a set has any field that lies inside the given field.
func OwnsBelow(set *fieldpath.Set, field fieldpath.Path) bool {
	for _, element := range field {
		set = set.WithPrefix(element)
	}
	return !set.Empty()
}

// FieldName returns the name of a path's element, or "" for an item of a list.
func FieldName(element fieldpath.PathElement) string {
	if element.FieldName == nil {
		return ""
	}
	return *element.FieldName
}

// StringDataKeys returns the keys of a Secret that a manager has applied as stringData. The server copies their
// values to data, but does not change the owners of the keys in data.
func StringDataKeys(entry metav1.ManagedFieldsEntry) (keys []string) {
	if !bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:stringData"`)) {
		return nil
	}
	for element := range FieldsOf(entry).WithPrefix(fieldpath.FieldNameElement("stringData")).Members.All() {
		keys = append(keys, FieldName(element))
	}
	return keys
}
