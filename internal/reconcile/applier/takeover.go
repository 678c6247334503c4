package applier

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/csaupgrade"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
)

// takeOver moves the fields of earlier appliers to channeld, so that a field is really removed when the manifest
// lacks it. It also removes the labels and annotations by which those tools claim the object.
func (a *attempt) takeOver(ctx context.Context) error {
	if a.target.dryRun || a.Live.Marks().Channel != "" {
		return nil
	}
	patch := a.releaseClaims()
	claimed := len(patch.Labels)+len(patch.Annotations) > 0
	folded := cluster.Appliers
	if a.leavesOthersFields() {
		folded = nil
	}
	if !claimed && !folded.HasAny(a.Live.Managers...) {
		return nil
	}
	if claimed {
		// Try the apply first. If it failed after the claims had been removed, no tool would manage the object.
		if _, err := a.trial().run(ctx); err != nil {
			return err
		}
	}
	foldAppliers := func(entries []metav1.ManagedFieldsEntry) ([]metav1.ManagedFieldsEntry, error) {
		return fold(withoutStickyDefaults(entries, a.lastApplied), folded)
	}
	return a.target.editManagers(ctx, patch, foldAppliers)
}

// releaseClaims returns the patch that removes other tools' marks of ownership. With those marks, the other tool
// might prune the object, and channeld never would.
func (a *attempt) releaseClaims() cluster.MetadataPatch {
	patch := cluster.MetadataPatch{Labels: map[string]*string{}, Annotations: map[string]*string{}}
	if a.Object.Annotations[manifest.ApplyAnnotation] == manifest.ApplyMerge {
		// The manifest only adds to an object that belongs to somebody else.
		return patch
	}
	for _, claim := range a.Live.Claims() {
		for _, key := range claim.Keys {
			if a.Live.Labels[key] != "" && a.Object.Labels[key] == "" {
				patch.Labels[key] = nil
			}
			if a.Live.Annotations[key] != "" && a.Object.Annotations[key] == "" {
				patch.Annotations[key] = nil
			}
		}
	}
	return patch
}

// withoutStickyDefaults removes from an earlier applier's entry each imagePullPolicy that was only a default. That
// default depends on the image that the container had at the time. If channeld owned the field, the apply would
// make the server choose a new default, and the Pods would restart.
func withoutStickyDefaults(
	entries []metav1.ManagedFieldsEntry, lastApplied map[string]any,
) []metav1.ManagedFieldsEntry {
	owners := &ownership{entries: slices.Clone(entries)}
	for at, entry := range entries {
		if entry.Operation != metav1.ManagedFieldsOperationUpdate || !isReplaced(entry) {
			continue
		}
		fields, defaults := cluster.FieldsOf(entry), fieldpath.NewSet()
		for field := range fields.All() {
			if lastName(field) == "imagePullPolicy" && !has(lastApplied, field) {
				defaults.Insert(field.Copy())
			}
		}
		owners.set(at, fields.Difference(defaults))
	}
	return owners.entries
}

// fold merges the entries of some managers into the entry of channeld's apply.
func fold(entries []metav1.ManagedFieldsEntry, managers sets.Set[string]) ([]metav1.ManagedFieldsEntry, error) {
	// csaupgrade folds only Update entries, and only one API version of each manager. So each entry is relabelled
	// as an Update at channeld's version, under a manager name of its own.
	entries = slices.Clone(entries)
	folded, version := sets.New[string](), ""
	if ours := slices.IndexFunc(entries, cluster.IsOurs); ours >= 0 {
		version = entries[ours].APIVersion
	}
	for i := range entries {
		entry := &entries[i]
		if !managers.Has(entry.Manager) || entry.Subresource != "" || cluster.IsOurs(*entry) {
			continue
		}
		if version == "" {
			version = entry.APIVersion
		}
		entry.Manager += "/" + string(entry.Operation) + "/" + entry.APIVersion
		entry.Operation, entry.APIVersion = metav1.ManagedFieldsOperationUpdate, version
		folded.Insert(entry.Manager)
	}
	holder := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{ManagedFields: entries}}
	err := csaupgrade.UpgradeManagedFields(holder, folded, cluster.FieldManager)
	return holder.ManagedFields, err
}
