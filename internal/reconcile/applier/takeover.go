package applier

import (
	"context"
	"regexp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/csaupgrade"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
)

// takeOver makes the fields of earlier appliers ours, so that one which the
// manifest lacks, now or later, really goes; and takes off their claims.
func (a *attempt) takeOver(ctx context.Context) error {
	if a.dryRun || a.Live.Marks().Channel != "" {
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
		// An object that then could not be applied would be left to nobody.
		if _, err := a.trial().run(ctx); err != nil {
			return err
		}
	}
	return a.editManagers(ctx, patch, func(entries []metav1.ManagedFieldsEntry) ([]metav1.ManagedFieldsEntry, error) {
		return fold(withoutStickyDefaults(entries, a.lastApplied), folded)
	})
}

// releaseClaims returns the patch that removes other tools' marks of ownership,
// which would have them, and forbid us, to prune the object.
func (a *attempt) releaseClaims() cluster.MetadataPatch {
	patch := cluster.MetadataPatch{Labels: map[string]*string{}, Annotations: map[string]*string{}}
	if a.Object.Annotations[manifest.ApplyAnnotation] == manifest.ApplyMerge {
		return patch // it only adds to somebody's object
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

// withoutStickyDefaults disowns the pull policies that an earlier applier got only as
// defaults. They follow from an image that may be long gone: were they ours, the
// apply would have them defaulted anew, and restart the Pods.
func withoutStickyDefaults(entries []metav1.ManagedFieldsEntry, lastApplied map[string]any) []metav1.ManagedFieldsEntry {
	owners := &ownership{entries: slices.Clone(entries)}
	for at, entry := range entries {
		if entry.Operation != metav1.ManagedFieldsOperationUpdate || !isReplaced(entry) {
			continue
		}
		fields, defaults := cluster.FieldsOf(entry), fieldpath.NewSet()
		for field := range fields.All() {
			if cluster.FieldName(field[len(field)-1]) == "imagePullPolicy" && !has(lastApplied, field) {
				defaults.Insert(field.Copy())
			}
		}
		owners.set(at, fields.Difference(defaults))
	}
	return owners.entries
}

// fold merges the entries of some managers into channeld's apply.
func fold(entries []metav1.ManagedFieldsEntry, managers sets.Set[string]) ([]metav1.ManagedFieldsEntry, error) {
	// csaupgrade folds only Update entries, and of each manager only the one at
	// our API version. Relabelled so, none is left out.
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

// editManagers sends patch with the object's managedFields as edit returns them.
func (a *attempt) editManagers(ctx context.Context, patch cluster.MetadataPatch, edit func([]metav1.ManagedFieldsEntry) ([]metav1.ManagedFieldsEntry, error)) error {
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		whole, err := a.client.GetMetadata(ctx, a.Resource, a.Object.ID)
		if whole == nil {
			return err
		}
		patch.ResourceVersion = whole.GetResourceVersion()
		patch.ManagedFields, err = edit(whole.GetManagedFields())
		if err != nil {
			return err
		}
		_, err = a.patch(ctx, types.MergePatchType, patch.JSON(), metav1.PatchOptions{})
		return err
	})
}

// mendVersions repairs managedFields that name an API version which the kind's
// definition has dropped, or which lacks a field of the manifest's. The server cannot convert them, and so fails every apply.
func (a *attempt) mendVersions(ctx context.Context, refusal error) (bool, error) {
	if !unconvertible.MatchString(refusal.Error()) {
		return false, nil
	}
	return true, a.editManagers(ctx, cluster.MetadataPatch{}, func(entries []metav1.ManagedFieldsEntry) ([]metav1.ManagedFieldsEntry, error) {
		for i := range entries {
			entries[i].APIVersion = a.Resource.GroupVersion().String()
		}
		return entries, nil
	})
}

var unconvertible = regexp.MustCompile(`invalid group/version|no corresponding type for|failed to convert|^(?:failed to prune fields: )?\.\S+: field not declared in schema|^errors:\s+\.\S+: field not declared`)
