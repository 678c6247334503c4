package pruner

import (
	"cmp"
	"fmt"
	"slices"

	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
)

// neverDeleted returns why an object is never deleted, or "". No annotation overrides it.
func (p *Pruner) neverDeleted(object *cluster.Object) string {
	return cmp.Or(
		stillDeclared(p, object),
		keepReason(object),
		controlled(object),
		notOurs(p, object),
		systemReason(object),
	)
}

// ReasonDeclared is the Reason of a Kept candidate that is really a declared object, read through another API
// group.
const ReasonDeclared = "is declared"

func stillDeclared(p *Pruner, object *cluster.Object) string {
	if p.declares(object) {
		return ReasonDeclared
	}
	return ""
}

// KeepMarker returns the marker by which channeld or another tool has been told
// to keep the object, or "".
func KeepMarker(object *cluster.Object) string {
	if marker := object.Marker(manifest.KeepMarkers); marker != "" {
		return marker
	}
	// Somebody who has misspelt the value on a live object did not mean that it should be deleted.
	if value := object.Annotations[manifest.PruneAnnotation]; value != "" && value != manifest.PruneAllow {
		return fmt.Sprintf("%s: %q", manifest.PruneAnnotation, value)
	}
	return ""
}

func keepReason(object *cluster.Object) string {
	if marker := cmp.Or(KeepMarker(object), object.Marker(manifest.IgnoreMarkers)); marker != "" {
		return "is marked " + marker
	}
	return ""
}

// controlPlaneManagers create objects without leaving an owner reference.
var controlPlaneManagers = []string{"kube-apiserver", "kube-controller-manager"}

func controlled(object *cluster.Object) string {
	for _, owner := range object.Owners {
		if owner.Controller != nil && *owner.Controller {
			return fmt.Sprintf("is controlled by %s %s", owner.Kind, owner.Name)
		}
	}
	if object.Marks().Channel != "" {
		return ""
	}
	if len(object.Owners) > 0 {
		return fmt.Sprintf("is owned by %s %s", object.Owners[0].Kind, object.Owners[0].Name)
	}
	byControlPlane := len(object.Managers) == 1 && slices.Contains(controlPlaneManagers, object.Managers[0])
	if inEveryNamespace(object) || byControlPlane {
		return "was made by Kubernetes itself"
	}
	return ""
}

func notOurs(p *Pruner, object *cluster.Object) string {
	channel := object.Labels[manifest.ChannelLabel]
	marks, claims := object.Marks(), object.Claims()
	switch {
	case marks.Channel == "" && (channel != "" || object.Annotations[manifest.IDAnnotation] != ""):
		return "bears marks that were copied from another object or tampered with"
	case channel != "" && channel != p.Channel:
		return fmt.Sprintf("belongs to channel %q", channel)
	case channel != "" && p.StateNamespace != "" && !marks.BelongTo(p.Channel, p.StateNamespace):
		return fmt.Sprintf("belongs to the channel %q whose record is in namespace %s", channel, marks.StateNamespace)
	// A shared object is only released, which takes nothing away from the tool that claims it.
	case len(claims) > 0 && (!marks.Shared || allowed(object)):
		return "belongs to " + claims[0].String()
	}
	return ""
}

var systemNamespaces = []string{"default", "kube-system", "kube-public", "kube-node-lease"}

// systemReason says why Kubernetes or channeld itself needs an object, or returns "".
func systemReason(object *cluster.Object) string {
	if object.GroupKind() == manifest.Namespace && slices.Contains(systemNamespaces, object.Name) {
		return "is part of every cluster"
	}
	if channel := object.Labels[manifest.RecordLabel]; channel != "" {
		return fmt.Sprintf("holds the state of channel %q", channel)
	}
	return ""
}

func inEveryNamespace(object *cluster.Object) bool {
	kind := object.GroupKind()
	return kind == manifest.ServiceAccount && object.Name == "default" ||
		kind == manifest.ConfigMap && object.Name == "kube-root-ca.crt"
}
