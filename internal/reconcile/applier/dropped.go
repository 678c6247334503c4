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

	"channeld.io/channeld/pkg/cluster"
)

// applyChecked tries the apply first if fields are to go, and refuses it if the
// server would put one back. Afterwards nothing would tell that it had been ours.
func (a *attempt) applyChecked(ctx context.Context) (metav1.Object, error) {
	if a.dropped == nil || a.dropped.Empty() && (!a.dryRun || !a.reassigned) {
		return a.applyYielding(ctx)
	}
	predicted, err := a.predict(ctx)
	if err == nil {
		err = a.checkDropped(ctx, predicted)
	}
	switch {
	case err != nil:
		return nil, err
	case a.dryRun:
		return predicted, nil
	}
	return a.applyYielding(ctx)
}

// predict returns the object as the apply would leave it.
func (a *attempt) predict(ctx context.Context) (*unstructured.Unstructured, error) {
	applied, err := a.trial().applyYielding(ctx)
	after, _ := applied.(*unstructured.Unstructured)
	if !a.dryRun || !a.reassigned {
		return after, err
	}
	// The server has gone by the owners as they are stored.
	if apierrors.IsInvalid(err) {
		after = a.estimate(a.compared.current)
	} else if err != nil {
		return nil, err
	}
	a.removeDropped(after)
	return a.client.Objects(a.Resource, a.Object.Namespace).Update(ctx, after, metav1.UpdateOptions{DryRun: a.dryRunOption()})
}

// removeDropped does to an object what a change of owners would have the apply do.
func (a *attempt) removeDropped(object *unstructured.Unstructured) {
	if a.dropped == nil {
		return
	}
	removeAll(object.Object, a.dropped)
	if a.keptReplicas {
		_ = unstructured.SetNestedField(object.Object, valueAt(a.compared.current.Object, replicas), "spec", "replicas") // spec is a map
	}
}

// allocated are the fields for which the server picks a value of its own, and keeps the one that it has.
var allocated = []string{"clusterIP", "clusterIPs", "nodePort", "healthCheckNodePort", "volumeName"}

// checkDropped compares the dropped fields that would keep their values with those
// of a new object, which has the defaults.
func (a *attempt) checkDropped(ctx context.Context, predicted *unstructured.Unstructured) error {
	var kept []fieldpath.Path
	for path := range a.dropped.Leaves().All() {
		value := valueAt(predicted.Object, path)
		isAllocated := slices.Contains(allocated, cluster.FieldName(path[len(path)-1])) && value != "None"
		if value != nil && !isAllocated && equality.Semantic.DeepEqual(value, valueAt(a.compared.current.Object, path)) {
			kept = append(kept, path.Copy())
		}
	}
	if len(kept) == 0 || a.leavesOthersFields() {
		return nil
	}
	probe := a.manifest()
	probe.SetName("")
	probe.SetGenerateName("channeld-probe-")
	fresh, err := a.client.Objects(a.Resource, a.Object.Namespace).Create(ctx, probe, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	if err != nil {
		fresh = predicted // a quota or a policy may refuse a second object, which is no fault of this one
	}
	var faults field.ErrorList
	for _, path := range kept {
		value := valueAt(predicted.Object, path)
		if value == "None" && slices.Contains(allocated, cluster.FieldName(path[len(path)-1])) || !equality.Semantic.DeepEqual(value, valueAt(fresh.Object, path)) {
			faults = append(faults, field.Forbidden(field.NewPath(path.String()[1:]), "it has left the manifest, and the server keeps its value, which may not change"))
		}
	}
	if len(faults) == 0 {
		return nil
	}
	return apierrors.NewInvalid(a.Resource.Kind, a.Object.Name, faults)
}
