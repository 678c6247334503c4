package pruner

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
)

// This file decides whether an object is channeld's alone. channeld deletes an object only if it has created the
// object or taken it over completely. An object to which channeld has only added fields is shared.

// platformManagers are the field managers of kubeadm and of the cloud providers' add-on managers. Any object that
// they have written to is part of the cluster.
var platformManagers = []string{"kubeadm", "eks", "kube-addon-manager", "aksService"}

// sharedReason says why an object is not channeld's alone, or returns "".
func sharedReason(object *cluster.Object) string {
	marks := object.Marks()
	switch {
	case object.Annotations[manifest.ApplyAnnotation] == manifest.ApplyMerge:
		return "is marked " + manifest.ApplyAnnotation + ": " + manifest.ApplyMerge
	case marks.Shared:
		return "was taken over only in part"
	case marks.Channel == "" && slices.Contains(object.Managers, cluster.FieldManager):
		return "has been released"
	}
	return partOfCluster(object)
}

// partOfCluster says why an object is part of the cluster, or returns "". It needs no mark on the object, so it
// also works for objects that an older channeld has adopted, or that were restored from a backup.
func partOfCluster(object *cluster.Object) string {
	if object.GroupKind() == manifest.Node {
		return "is a machine of the cluster"
	}
	for _, manager := range object.Managers {
		if slices.Contains(platformManagers, manager) {
			return "is also managed by " + manager
		}
	}
	return ""
}

// SharedOnAdoption reports whether an existing object becomes shared, and not channeld's own, when a manifest is
// applied to it. entries are the object's managedFields after that apply. They matter only if [HasOtherManagers] is
// true.
func SharedOnAdoption(object *cluster.Object, declared *manifest.Object, entries []metav1.ManagedFieldsEntry) bool {
	merges := declared.Annotations[manifest.ApplyAnnotation] == manifest.ApplyMerge
	if merges || object.Marks().Shared || partOfCluster(object) != "" || inEveryNamespace(object) {
		return true
	}
	ours := cluster.OwnedBy(entries, cluster.IsOurs)
	// If an applier has created the object, other managers have at most added metadata or filled in fields. If not,
	// even a label of another manager shows that this manager may have created the object.
	applied := slices.ContainsFunc(object.Managers, isApplier)
	theirs := cluster.OwnedBy(entries, func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Subresource == "" && !isApplier(entry.Manager) && (!applied || !fillsIn(entry.Manager))
	})
	shared := false
	theirs.Leaves().Iterate(func(field fieldpath.Path) {
		// A map does not count as another manager's content if channeld has overwritten all of its keys.
		shared = shared || !cluster.OwnsBelow(ours, field) && (!applied || isContent(field))
	})
	return shared
}

// HasOtherManagers reports whether anything but an applier has written to an object.
func HasOtherManagers(object *cluster.Object) bool {
	return slices.ContainsFunc(object.Managers, func(manager string) bool { return !isApplier(manager) })
}

// isApplier is true for channeld, kubectl in all its forms, Helm, kOps, Flux and Argo CD.
func isApplier(manager string) bool {
	return manager == cluster.FieldManager || cluster.Appliers.Has(manager) || strings.HasPrefix(manager, "kubectl-")
}

// fillsIn reports whether a manager only completes objects that somebody else has created.
func fillsIn(manager string) bool {
	isControlPlane := manager == "kube-scheduler" || slices.Contains(controlPlaneManagers, manager)
	return isControlPlane || manager == cluster.UnknownManager
}

// isContent is false for metadata, for status, and for the fields that a manifest leaves to controllers.
func isContent(field fieldpath.Path) bool {
	top, name := cluster.FieldName(field[0]), cluster.FieldName(field[len(field)-1])
	isReplicas := len(field) == 2 && top == "spec" && name == "replicas"
	return top != "metadata" && top != "status" && name != "caBundle" && !isReplicas
}
