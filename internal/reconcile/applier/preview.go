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

// Change holds an object before and after an apply. Before is nil for a new object.
type Change struct {
	Before, After *unstructured.Unstructured
	// Marked is the manifest with the marks that it would get.
	Marked    *manifest.Object
	Recreated bool
	// Changed names the fields that an adoption would change.
	Changed []string
}

// Preview returns what Apply would do, and stores nothing. With dryRuns, Preview asks the API server, which needs
// the right to write. Without dryRuns, it merges the manifest into the live object locally, with no defaults and no
// validation.
func Preview(ctx context.Context, client *cluster.Client, request Request, dryRuns bool) (Change, error) {
	a := newAttempt(client, request).trial()
	change, err := a.preview(withSubject(ctx, request.Object), dryRuns)
	return change, cluster.Explain(request.Object.ID, request.Object.Annotations, err)
}

func (a *attempt) preview(ctx context.Context, dryRuns bool) (change Change, err error) {
	if a.Adopting {
		change.Before, err = a.prepareAdoption(ctx, dryRuns)
	} else if a.Live != nil {
		change.Before, err = a.target.get(ctx)
	}
	if err != nil {
		return Change{}, err
	}
	a.prepare()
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
	} else if a.takesOverFields() {
		change.After, err = a.previewTakeOver(ctx, change.After)
	}
	change.Marked = a.Object
	if a.Adopting && err == nil {
		change.Changed = a.changedByAdoption(change.Before, change.After)
	}
	return change, err
}

// takesOverFields reports whether the apply moves the fields of earlier appliers to channeld.
func (a *attempt) takesOverFields() bool {
	return a.Live != nil && a.Live.Marks().Channel == "" && !a.CreateOnly && !a.leavesOthersFields()
}

// isReplaced reports whether an entry belongs to one of the tools that channeld takes over from.
func isReplaced(entry metav1.ManagedFieldsEntry) bool {
	return cluster.Appliers.Has(entry.Manager) && entry.Subresource == ""
}

// previewTakeOver removes the fields that only the replaced appliers own, and asks the server to fill in the
// defaults again.
func (a *attempt) previewTakeOver(
	ctx context.Context, applied *unstructured.Unstructured,
) (*unstructured.Unstructured, error) {
	after := applied.DeepCopy()
	after.SetManagedFields(withoutStickyDefaults(after.GetManagedFields(), a.lastApplied))
	drop(after, a.body.decoded(), isReplaced)
	defaulted, err := a.target.tryUpdate(ctx, after)
	if refusal := (&apierrors.StatusError{}); errors.As(err, &refusal) {
		// The diff will show the defaults as removed. That says too much, but hides nothing.
		return after, nil
	}
	return defaulted, err
}

// drop removes the fields that desired lacks and that only the matching entries own.
func drop(object, desired *unstructured.Unstructured, match func(metav1.ManagedFieldsEntry) bool) {
	entries := object.GetManagedFields()
	others := cluster.OwnedBy(entries, func(entry metav1.ManagedFieldsEntry) bool { return !match(entry) })
	for field := range cluster.OwnedBy(entries, match).Difference(others).All() {
		if !cluster.OwnsBelow(others, field) && !isListKey(field) && !has(desired.Object, field) {
			remove(object.Object, field)
		}
	}
}
