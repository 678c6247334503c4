package applier

import (
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"channeld.io/channeld/pkg/cluster"
)

// Change is an object as it is, or nil, and as Apply would leave it.
type Change struct {
	Before, After *unstructured.Unstructured
	Recreated     bool
}

// Preview returns what Apply would do, and stores nothing. With dryRuns the
// server says, which takes the right to write; without, the manifest is laid
// over the live object here, with no defaults and no validation.
func Preview(ctx context.Context, client *cluster.Client, request Request, dryRuns bool) (Change, error) {
	a := attempt{Request: request, client: client, dryRun: true}
	change, err := a.preview(withSubject(ctx, request.Object.ID), dryRuns)
	return change, Explain(request.Object.ID, err)
}

func (a *attempt) preview(ctx context.Context, dryRuns bool) (change Change, err error) {
	if a.Live != nil {
		if change.Before, err = a.client.Objects(a.Resource, a.Object.Namespace).Get(ctx, a.Object.Name, metav1.GetOptions{}); err != nil {
			return change, err
		}
	}
	if dryRuns {
		whole, err := a.run(ctx)
		if err != nil {
			return change, err
		}
		change.After, _ = whole.(*unstructured.Unstructured)
		change.Recreated = a.recreated
	}
	if change.After == nil {
		change.After = a.estimate(change.Before)
	} else if a.Live != nil && a.Live.Marks().Channel == "" && !a.CreateOnly {
		change.After, err = a.previewTakeOver(ctx, change.After)
	}
	return change, err
}

func isReplaced(entry metav1.ManagedFieldsEntry) bool {
	return replaced.Has(entry.Manager) && entry.Subresource == ""
}

// previewTakeOver drops what only the replaced appliers own, and has the server
// put back those of the fields that are defaults.
func (a *attempt) previewTakeOver(ctx context.Context, applied *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	after := applied.DeepCopy()
	drop(after, a.Object.Unstructured(), isReplaced)
	defaulted, err := a.client.Objects(a.Resource, a.Object.Namespace).Update(ctx, after, metav1.UpdateOptions{DryRun: a.dryRunOption()})
	if refusal := (&apierrors.StatusError{}); errors.As(err, &refusal) {
		return after, nil // defaults will show as removed, which says too much but hides nothing
	}
	return defaulted, err
}

// drop removes the fields that only the matching entries own and desired lacks.
func drop(object, desired *unstructured.Unstructured, match func(metav1.ManagedFieldsEntry) bool) {
	entries := object.GetManagedFields()
	others := ownedBy(entries, func(entry metav1.ManagedFieldsEntry) bool { return !match(entry) })
	for field := range ownedBy(entries, match).Difference(others).All() {
		if !ownsBelow(others, field) && !isListKey(field) && !has(desired.Object, field) {
			remove(object.Object, field)
		}
	}
}
