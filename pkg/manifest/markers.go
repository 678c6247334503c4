package manifest

import (
	"slices"
	"strings"
)

// Marker is a label or an annotation by which a user instructs a tool. channeld also obeys the markers of other
// tools, so that manifests written for those tools keep their meaning.
type Marker struct {
	Key, Value string
}

func (m Marker) String() string { return m.Key + ": " + m.Value }

// Markers is a set of markers that all give the same instruction.
type Markers []Marker

const (
	fluxApply       = "kustomize.toolkit.fluxcd.io/ssa"
	argoSyncOptions = "argocd.argoproj.io/sync-options"
)

// These are the instructions that channeld obeys.
var (
	// KeepMarkers forbid deleting an object.
	KeepMarkers = Markers{
		{PruneAnnotation, PruneKeep},
		{"kustomize.toolkit.fluxcd.io/prune", "disabled"},
		{argoSyncOptions, "Prune=false"},
		{argoSyncOptions, "Delete=false"},
		{"helm.sh/resource-policy", "keep"},
		{"kapp.k14s.io/delete-strategy", "orphan"},
		{"resources.gardener.cloud/keep-object", "true"},
		{"cli-utils.sigs.k8s.io/on-remove", "keep"},
	}
	// ConfirmMarkers ask for a person's approval before a delete.
	ConfirmMarkers = Markers{{argoSyncOptions, "Prune=confirm"}, {argoSyncOptions, "Delete=confirm"}}
	// IgnoreMarkers say that an object is neither applied nor pruned. They count in the manifest and on the live
	// object.
	IgnoreMarkers = Markers{
		{SuspendAnnotation, "true"},
		{fluxApply, "Ignore"},
		{"kustomize.toolkit.fluxcd.io/reconcile", "disabled"},
		{"config.kubernetes.io/local-config", "true"},
	}
	// CreateOnlyMarkers say that an object is created, and that its content is then left alone.
	CreateOnlyMarkers = Markers{{ApplyAnnotation, ApplyCreateOnly}, {fluxApply, "IfNotPresent"}}
	// MergeMarkers say that the declared fields are set, and that the fields of earlier appliers stay.
	MergeMarkers = Markers{{ApplyAnnotation, ApplyMerge}, {fluxApply, "merge"}}
	// LiteralMarkers say that ${NAME} in a manifest is text, and no variable.
	LiteralMarkers = Markers{
		{SubstituteAnnotation, SubstituteDisabled},
		{"kustomize.toolkit.fluxcd.io/substitute", "disabled"},
	}
)

// In returns the first of the markers that an object bears, or "". As in Flux, a
// label counts like an annotation, and letter case does not matter.
func (m Markers) In(labels, annotations map[string]string) string {
	for _, marker := range m {
		matches := func(value string) bool { return strings.EqualFold(value, marker.Value) }
		for _, list := range []string{annotations[marker.Key], labels[marker.Key]} {
			if list != "" && slices.ContainsFunc(SplitList(list), matches) {
				return marker.String()
			}
		}
	}
	return ""
}

// Bears reports whether the manifest has one of the markers.
func (o *Object) Bears(markers Markers) bool {
	return markers.In(o.Labels, o.Annotations) != ""
}

// otherOccasions lists, for each tool's hook annotation, the events that are neither an install nor an upgrade. A
// hook for such an event must never be applied, because it may uninstall the addon.
var otherOccasions = []struct {
	annotation string
	occasions  []string
}{
	{hookAnnotation, []string{
		"pre-delete", "post-delete", "pre-rollback", "post-rollback", "test", "test-success", "test-failure",
	}},
	{"argocd.argoproj.io/hook", []string{"predelete", "postdelete", "syncfail", "skip"}},
}

// skipMarker returns the marker that forbids applying a manifest, or "".
func skipMarker(labels, annotations map[string]string) string {
	for _, hook := range otherOccasions {
		occasions := SplitList(annotations[hook.annotation])
		runsOnApply := func(occasion string) bool { return !slices.Contains(hook.occasions, strings.ToLower(occasion)) }
		if len(occasions) > 0 && !slices.ContainsFunc(occasions, runsOnApply) {
			return Marker{hook.annotation, strings.Join(occasions, ",")}.String()
		}
	}
	return IgnoreMarkers.In(labels, annotations)
}
