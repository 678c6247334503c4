package applier

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
	"channeld.io/channeld/pkg/pruner"
)

// dataless are the kinds that their manifest restores completely.
var dataless = []schema.GroupKind{
	manifest.Job, manifest.RoleBinding, manifest.ClusterRoleBinding,
	manifest.StorageClass, manifest.IngressClass, manifest.PriorityClass, manifest.RuntimeClass,
	{Group: "storage.k8s.io", Kind: "CSIDriver"},
}

// recreate deletes an object that cannot be changed into the manifest's, once
// the server has shown that it would accept the manifest's as a new one.
func (a *attempt) recreate(ctx context.Context, refusal error) (bool, error) {
	if len(cluster.Causes(refusal)) == 0 {
		return false, nil
	}
	objects := a.client.Objects(a.Resource, a.Object.Namespace)
	// A dry-run create answers 409 only after the object has passed validation and admission.
	_, err := a.withoutRefusedNulls(ctx, func(ctx context.Context) (metav1.Object, error) {
		return objects.Create(ctx, a.manifest(), metav1.CreateOptions{
			DryRun: []string{metav1.DryRunAll}, FieldManager: cluster.FieldManager, FieldValidation: metav1.FieldValidationStrict,
		})
	})
	if apierrors.IsInvalid(err) {
		return false, err // the manifest's own faults say more than those of the merge
	} else if err != nil && !apierrors.IsAlreadyExists(err) {
		return false, err
	}
	current, err := a.get(ctx)
	if err != nil {
		return false, err
	}
	if err := a.mayRecreate(ctx, current, refusal); err != nil {
		return false, err
	}
	if a.dryRun {
		a.recreated = true
		return true, nil
	}
	if err := a.MayDelete(ctx); err != nil {
		return false, err
	}
	if err := a.client.Delete(ctx, cluster.Describe(a.Resource.Kind, current)); err != nil {
		return false, err
	}
	a.recreated = true
	a.body, a.replicasRule = nil, toManifest // the new object is the manifest's alone
	if lingering, err := a.client.Get(ctx, a.Object.ID); err != nil {
		return false, err
	} else if lingering != nil && lingering.Terminating {
		return false, fmt.Errorf("%w: its old version %s", ErrNotYet, pruner.TerminatingReason(lingering))
	}
	return true, nil
}

func (a *attempt) mayRecreate(ctx context.Context, current *unstructured.Unstructured, refusal error) error {
	kind := a.Resource.Kind
	old := cluster.Describe(kind, current)
	for _, version := range []*cluster.Object{old, cluster.Describe(kind, a.Object.Unstructured())} {
		if marker := pruner.KeepMarker(version); marker != "" {
			return a.advise(refusal, "it is marked "+marker+", so it is not deleted and created again")
		}
	}
	// Only the manifest can give leave: the live object's may be left from an earlier one.
	leave := a.Object.Annotations[manifest.RecreateAnnotation]
	if ready, _, _ := unstructured.NestedInt64(current.Object, "status", "ready"); kind == manifest.Job && ready > 0 && leave == "" {
		return fmt.Errorf("%w: its old version is still running", ErrNotYet)
	}
	if a.Object.Annotations[manifest.PruneAnnotation] != manifest.PruneAllow {
		// What is shared may be about to be marked so.
		old.Annotations = a.Object.Annotations
		old.Labels = a.Object.Labels
		if loss := a.Loss(ctx, old); loss != "" {
			return cmp.Or(checkStoredVersions(a.Object, current), a.advise(refusal, adviceThatKeepsData(a.Object.Unstructured(), current, loss)))
		}
	}
	immutable, _, _ := unstructured.NestedBool(current.Object, "immutable")
	restorable := slices.Contains(dataless, kind) || kind == manifest.ConfigMap && immutable
	if leave == "true" || leave == "" && restorable {
		return nil
	}
	advice := "to have it deleted and created again, annotate its manifest " + manifest.RecreateAnnotation + `: "true"`
	return cmp.Or(checkStoredVersions(a.Object, current), a.advise(refusal, advice))
}
