package applier

import (
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
)

// Change is an object as it is, or nil, and as Apply would leave it.
type Change struct {
	Before, After *unstructured.Unstructured
	// Marked is the manifest with the marks that it would get.
	Marked    *manifest.Object
	Recreated bool
	// Changed names the fields that an adoption would change.
	Changed []string
}

// Preview returns what Apply would do, and stores nothing. With dryRuns the
// server says, which takes the right to write; without, the manifest is laid
// over the live object here, with no defaults and no validation.
func Preview(ctx context.Context, client *cluster.Client, request Request, dryRuns bool) (Change, error) {
	a := attempt{Request: request, client: client, dryRun: true}
	change, err := a.preview(withSubject(ctx, request.Object), dryRuns)
	return change, cluster.Explain(request.Object.ID, request.Object.Annotations, err)
}

func (a *attempt) preview(ctx context.Context, dryRuns bool) (change Change, err error) {
	if a.Adopting {
		change.Before, err = a.prepareAdoption(ctx, dryRuns)
	} else if a.Live != nil {
		change.Before, err = a.get(ctx)
	}
	if err != nil {
		return Change{}, err
	}
	a.prepareBody()
	if dryRuns {
		whole, err := a.run(ctx)
		if err != nil {
			return Change{}, err
		}
		change.After, _ = whole.(*unstructured.Unstructured)
		change.Recreated = a.recreated
	}
	if !dryRuns && a.Live != nil && !a.CreateOnly {
		if err := a.prepareEstimate(ctx, change.Before); err != nil {
			return Change{}, err
		}
	}
	if change.After == nil {
		change.After = a.estimate(change.Before)
	} else if a.foldsAppliers() {
		change.After, err = a.previewTakeOver(ctx, change.After)
	}
	change.Marked = a.Object
	if a.Adopting && err == nil {
		change.Changed = a.changedByAdoption(change.Before, change.After)
	}
	return change, err
}

// foldsAppliers reports whether the apply makes the fields of earlier appliers ours.
func (a *attempt) foldsAppliers() bool {
	return a.Live != nil && a.Live.Marks().Channel == "" && !a.CreateOnly && !a.leavesOthersFields()
}

func isReplaced(entry metav1.ManagedFieldsEntry) bool {
	return cluster.Appliers.Has(entry.Manager) && entry.Subresource == ""
}

// previewTakeOver drops what only the replaced appliers own, and has the server
// put back those of the fields that are defaults.
func (a *attempt) previewTakeOver(ctx context.Context, applied *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	after := applied.DeepCopy()
	after.SetManagedFields(withoutStickyDefaults(after.GetManagedFields(), a.lastApplied))
	drop(after, a.manifest(), isReplaced)
	defaulted, err := a.client.Objects(a.Resource, a.Object.Namespace).Update(ctx, after, metav1.UpdateOptions{DryRun: a.dryRunOption()})
	if refusal := (&apierrors.StatusError{}); errors.As(err, &refusal) {
		return after, nil // defaults will show as removed, which says too much but hides nothing
	}
	return defaulted, err
}

// drop removes the fields that only the matching entries own and desired lacks.
func drop(object, desired *unstructured.Unstructured, match func(metav1.ManagedFieldsEntry) bool) {
	entries := object.GetManagedFields()
	others := cluster.OwnedBy(entries, func(entry metav1.ManagedFieldsEntry) bool { return !match(entry) })
	for field := range cluster.OwnedBy(entries, match).Difference(others).All() {
		if !cluster.OwnsBelow(others, field) && !isListKey(field) && !has(desired.Object, field) {
			remove(object.Object, field)
		}
	}
}
