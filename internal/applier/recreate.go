package applier

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
	"channeld.io/channeld/pkg/pruner"
)

// dataless are the kinds that their manifest restores completely.
var dataless = []schema.GroupKind{
	manifest.Job, manifest.RoleBinding, manifest.ClusterRoleBinding,
	{Group: "storage.k8s.io", Kind: "StorageClass"},
	{Group: "storage.k8s.io", Kind: "CSIDriver"},
	{Group: "networking.k8s.io", Kind: "IngressClass"},
	{Group: "scheduling.k8s.io", Kind: "PriorityClass"},
	{Group: "node.k8s.io", Kind: "RuntimeClass"},
}

// recreate deletes an object that cannot be changed into the manifest's, once
// the server has shown that it would accept the manifest's as a new one.
func (a *attempt) recreate(ctx context.Context, refusal error) (bool, error) {
	if len(Causes(refusal)) == 0 {
		return false, nil
	}
	objects := a.client.Objects(a.Resource, a.Object.Namespace)
	// A dry-run create answers 409 only after the object has passed validation and admission.
	_, err := objects.Create(ctx, a.Object.Unstructured(), metav1.CreateOptions{
		DryRun: []string{metav1.DryRunAll}, FieldManager: live.FieldManager, FieldValidation: metav1.FieldValidationStrict,
	})
	if apierrors.IsInvalid(err) {
		return false, err // the manifest's own faults say more than those of the merge
	} else if err != nil && !apierrors.IsAlreadyExists(err) {
		return false, err
	}
	current, err := objects.Get(ctx, a.Object.Name, metav1.GetOptions{})
	if err != nil {
		return false, err
	}
	if err := a.mayRecreate(current, refusal); err != nil {
		return false, err
	}
	if a.recreated = true; a.dryRun {
		return true, nil
	}
	if err := a.MayDelete(ctx); err != nil {
		return false, err
	}
	if err := a.client.Delete(ctx, cluster.Describe(a.Resource.Kind, current)); err != nil {
		return false, err
	}
	if lingering, err := a.client.Get(ctx, a.Object.ID); err != nil {
		return false, err
	} else if lingering != nil && lingering.Terminating {
		return false, fmt.Errorf("%w: its old version %s", ErrNotYet, pruner.TerminatingReason(lingering))
	}
	return true, nil
}

func (a *attempt) mayRecreate(current *unstructured.Unstructured, refusal error) error {
	kind := a.Resource.Kind
	for _, version := range []*unstructured.Unstructured{current, a.Object.Unstructured()} {
		if marker := pruner.KeepMarker(cluster.Describe(kind, version)); marker != "" {
			return &advised{refusal, "it is marked " + marker + ", so it is not deleted and created again"}
		}
	}
	if a.Object.Annotations[manifest.RecreateAnnotation] == "true" || current.GetAnnotations()[manifest.RecreateAnnotation] == "true" {
		return nil
	}
	if ready, _, _ := unstructured.NestedInt64(current.Object, "status", "ready"); kind == manifest.Job && ready > 0 {
		return fmt.Errorf("%w: its old version is still running", ErrNotYet)
	}
	immutable, _, _ := unstructured.NestedBool(current.Object, "immutable")
	if a.Object.Annotations[manifest.RecreateAnnotation] != "false" && (slices.Contains(dataless, kind) || kind == manifest.ConfigMap && immutable) {
		return nil
	}
	return &advised{refusal, fmt.Sprintf("to have it deleted and created again, annotate it %s: \"true\"", manifest.RecreateAnnotation)}
}
