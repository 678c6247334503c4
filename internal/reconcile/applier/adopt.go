package applier

import (
	"context"
	"encoding/json"
	"maps"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"channeld.io/channeld/internal/report/diff"
	"channeld.io/channeld/pkg/manifest"
	"channeld.io/channeld/pkg/pruner"
)

// prepareAdoption reads an object that is about to get channeld's marks for the first time, and decides whether
// the object is shared. The mark for a shared object goes in the same write as the other marks, so that no
// crash can leave a shared object that looks like channeld's own.
func (a *attempt) prepareAdoption(ctx context.Context, dryRuns bool) (before *unstructured.Unstructured, err error) {
	before, err = a.target.get(ctx)
	if err != nil {
		return nil, err
	}
	// The error is ignored, because most objects lack this annotation.
	_ = json.Unmarshal([]byte(before.GetAnnotations()[manifest.LastAppliedAnnotation]), &a.lastApplied)
	if !a.CreateOnly {
		if err := checkVariables(a.Object, before, a.Live.Object); err != nil {
			return nil, err
		}
	}
	if a.Live.HasKey(a.Live.Annotations[manifest.IDAnnotation]) {
		return before, nil // another channel has decided already
	}
	entries := before.GetManagedFields()
	if dryRuns && !a.CreateOnly && pruner.HasOtherManagers(a.Live.Object) {
		trial := a.trial()
		trial.prepare()
		applied, err := trial.run(ctx)
		if err != nil {
			return nil, err
		}
		if applied != nil {
			entries = applied.GetManagedFields()
		}
	}
	if pruner.SharedOnAdoption(a.Live.Object, a.Object, entries) {
		shared := *a.Object
		shared.Annotations = maps.Clone(shared.Annotations)
		shared.Annotations[manifest.SharedAnnotation] = "true"
		a.Object = &shared
	}
	return before, nil
}

// changedByAdoption names the fields that an adoption has changed, apart from the marks of ownership.
func (a *attempt) changedByAdoption(before *unstructured.Unstructured, applied metav1.Object) []string {
	after, isWhole := applied.(*unstructured.Unstructured)
	if before == nil || !isWhole {
		return nil
	}
	claims := a.releaseClaims()
	unclaimed := func(object *unstructured.Unstructured) *unstructured.Unstructured {
		object = object.DeepCopy()
		for key := range claims.Labels {
			unstructured.RemoveNestedField(object.Object, "metadata", "labels", key)
		}
		for key := range claims.Annotations {
			unstructured.RemoveNestedField(object.Object, "metadata", "annotations", key)
		}
		return object
	}
	return diff.Fields(unclaimed(before), unclaimed(after))
}

// leavesOthersFields reports whether earlier appliers keep the fields that they own.
func (a *attempt) leavesOthersFields() bool {
	return a.Object.Annotations[manifest.SharedAnnotation] != "" || a.Object.Bears(manifest.MergeMarkers)
}
