package applier

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

// removal describes the fields that an apply has to remove from the live object. arrangeOwnership works it out.
type removal struct {
	compared comparison
	// dropped are the fields to remove. It is nil if the live object has not been read.
	dropped *fieldpath.Set
	// reassigned is set if the fields go only after their owners have been changed.
	reassigned bool
	// keptReplicas is set if spec.replicas has left the manifest and keeps its value.
	keptReplicas bool
}

// applyTo changes an object as the apply would, once the owners have been changed.
func (r removal) applyTo(object *unstructured.Unstructured) {
	if r.dropped == nil {
		return
	}
	removeAll(object.Object, r.dropped)
	if r.keptReplicas {
		count := valueAt(r.compared.current.Object, replicas)
		_ = unstructured.SetNestedField(object.Object, count, "spec", "replicas") // spec is a map
	}
}

// applyChecked applies the object. If fields are to be removed, it first makes a dry run, and fails if the server
// would keep one of them. After a real apply, nothing would show that the field had once been declared.
func (a *attempt) applyChecked(ctx context.Context) (metav1.Object, error) {
	if a.removal.dropped == nil || a.removal.dropped.Empty() && (!a.target.dryRun || !a.removal.reassigned) {
		return a.applyYielding(ctx)
	}
	predicted, err := a.predict(ctx)
	if err == nil {
		err = a.checkDropped(ctx, predicted)
	}
	switch {
	case err != nil:
		return nil, err
	case a.target.dryRun:
		return predicted, nil
	}
	return a.applyYielding(ctx)
}

// predict returns the object as the apply would leave it.
func (a *attempt) predict(ctx context.Context) (*unstructured.Unstructured, error) {
	applied, err := a.trial().applyYielding(ctx)
	after, _ := applied.(*unstructured.Unstructured)
	if !a.target.dryRun || !a.removal.reassigned {
		return after, err
	}
	// A dry run has not stored the new owners, so the server has not removed the dropped fields.
	if apierrors.IsInvalid(err) {
		after = a.estimate(a.removal.compared.current)
	} else if err != nil {
		return nil, err
	}
	a.removal.applyTo(after)
	return a.target.tryUpdate(ctx, after)
}

// allocated are the fields for which the server picks a value. The server keeps that value when the field leaves
// the manifest.
var allocated = []string{"clusterIP", "clusterIPs", "nodePort", "healthCheckNodePort", "volumeName"}

func isAllocated(path fieldpath.Path) bool { return slices.Contains(allocated, lastName(path)) }

// checkDropped fails if a dropped field would keep its value, unless a new object gets that same value as a
// default.
func (a *attempt) checkDropped(ctx context.Context, predicted *unstructured.Unstructured) error {
	var kept []fieldpath.Path
	for path := range a.removal.dropped.Leaves().All() {
		value := valueAt(predicted.Object, path)
		before := valueAt(a.removal.compared.current.Object, path)
		pickedByServer := isAllocated(path) && value != "None"
		if value != nil && !pickedByServer && equality.Semantic.DeepEqual(value, before) {
			kept = append(kept, path.Copy())
		}
	}
	if len(kept) == 0 || a.leavesOthersFields() {
		return nil
	}
	probe := a.body.decoded()
	probe.SetName("")
	probe.SetGenerateName("channeld-probe-")
	fresh, err := a.target.objects().Create(ctx, probe, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	if err != nil {
		// A quota or a policy may refuse a second object. That is no fault of the object being applied.
		fresh = predicted
	}
	var faults field.ErrorList
	for _, path := range kept {
		value := valueAt(predicted.Object, path)
		isDefault := equality.Semantic.DeepEqual(value, valueAt(fresh.Object, path))
		if value == "None" && isAllocated(path) || !isDefault {
			const detail = "it has left the manifest, and the server keeps its value, which may not change"
			faults = append(faults, field.Forbidden(field.NewPath(path.String()[1:]), detail))
		}
	}
	if len(faults) == 0 {
		return nil
	}
	return apierrors.NewInvalid(a.Resource.Kind, a.Object.Name, faults)
}
