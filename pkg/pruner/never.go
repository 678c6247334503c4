package pruner

import (
	"fmt"
	"slices"
	"strings"

	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
)

// neverGuards each return why an object is never deleted, or "".
var neverGuards = []func(*Pruner, *cluster.Object) string{
	stillDeclared, markedToKeep, controlled, notOurs, foundational,
}

// ReasonDeclared is why a candidate is Kept that has turned out to be a declared
// object under another API group.
const ReasonDeclared = "is declared"

func stillDeclared(p *Pruner, object *cluster.Object) string {
	if p.declares(object) {
		return ReasonDeclared
	}
	return ""
}

var keepMarkers = []struct{ key, value string }{
	{manifest.PruneAnnotation, manifest.PruneKeep},
	{"kustomize.toolkit.fluxcd.io/prune", "disabled"},
	{"argocd.argoproj.io/sync-options", "Prune=false"},
	{"argocd.argoproj.io/sync-options", "Delete=false"},
	{"helm.sh/resource-policy", "keep"},
	{"kapp.k14s.io/delete-strategy", "orphan"},
	{"resources.gardener.cloud/keep-object", "true"},
	{"cli-utils.sigs.k8s.io/on-remove", "keep"},
}

// KeepMarker returns the marker by which channeld or another tool has been told
// to keep the object, or "".
func KeepMarker(object *cluster.Object) string {
	for _, marker := range keepMarkers {
		values := manifest.SplitList(object.Annotations[marker.key] + "," + object.Labels[marker.key])
		if slices.ContainsFunc(values, func(value string) bool { return strings.EqualFold(value, marker.value) }) {
			return marker.key + ": " + marker.value
		}
	}
	// Whoever misspelt the value on a live object did not mean "delete".
	if value := object.Annotations[manifest.PruneAnnotation]; value != "" && value != manifest.PruneAllow {
		return fmt.Sprintf("%s: %q", manifest.PruneAnnotation, value)
	}
	return ""
}

func markedToKeep(_ *Pruner, object *cluster.Object) string {
	if marker := KeepMarker(object); marker != "" {
		return "is marked " + marker
	}
	if object.Suspended() {
		return "is marked " + manifest.SuspendAnnotation
	}
	return ""
}

// controlPlaneManagers create objects without leaving an owner reference.
var controlPlaneManagers = []string{"kube-apiserver", "kube-controller-manager"}

func controlled(_ *Pruner, object *cluster.Object) string {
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
	if inEveryNamespace(object) || len(object.Managers) == 1 && slices.Contains(controlPlaneManagers, object.Managers[0]) {
		return "was made by Kubernetes itself"
	}
	return ""
}

func notOurs(p *Pruner, object *cluster.Object) string {
	channel := object.Labels[manifest.ChannelLabel]
	switch claims := object.Claims(); {
	case object.Marks().Channel == "" && (channel != "" || object.Annotations[manifest.IDAnnotation] != ""):
		return "bears marks that were copied from another object or tampered with"
	case channel != "" && channel != p.Channel:
		return fmt.Sprintf("belongs to channel %q", channel)
	case len(claims) > 0:
		return "belongs to " + claims[0].String()
	}
	return ""
}

var systemNamespaces = []string{"default", "kube-system", "kube-public", "kube-node-lease"}

func foundational(_ *Pruner, object *cluster.Object) string {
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
	return kind == manifest.ServiceAccount && object.Name == "default" || kind == manifest.ConfigMap && object.Name == "kube-root-ca.crt"
}
