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

// dataless are the kinds that hold no data, so that a manifest restores their objects completely.
var dataless = []schema.GroupKind{
	manifest.Job, manifest.RoleBinding, manifest.ClusterRoleBinding,
	manifest.StorageClass, manifest.IngressClass, manifest.PriorityClass, manifest.RuntimeClass,
	{Group: "storage.k8s.io", Kind: "CSIDriver"},
}

// recreate is the last remedy. It deletes an object that cannot be changed to match its manifest, but only after
// the server has shown that it would accept the manifest as a new object.
func (a *attempt) recreate(ctx context.Context, refusal error) (bool, error) {
	if len(cluster.Causes(refusal)) == 0 {
		return false, nil
	}
	options := metav1.CreateOptions{
		DryRun:          []string{metav1.DryRunAll},
		FieldManager:    cluster.FieldManager,
		FieldValidation: metav1.FieldValidationStrict,
	}
	// The server answers a dry-run create with 409 only after the object has passed validation and admission.
	_, err := a.body.sendWithoutRefusedNulls(ctx, func(ctx context.Context) (metav1.Object, error) {
		return a.target.objects().Create(ctx, a.body.decoded(), options)
	})
	// The faults of the manifest itself tell the user more than the faults of the merged object.
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return false, err
	}
	current, err := a.target.get(ctx)
	if err != nil {
		return false, err
	}
	if err := a.mayRecreate(ctx, current, refusal); err != nil {
		return false, err
	}
	if a.target.dryRun {
		a.recreated = true
		return true, nil
	}
	if err := a.MayDelete(ctx); err != nil {
		return false, err
	}
	if err := a.target.client.Delete(ctx, cluster.Describe(a.Resource.Kind, current)); err != nil {
		return false, err
	}
	a.recreated = true
	// The new object is made from the manifest alone.
	a.body.rewritten, a.yields.replicas = nil, toManifest
	if lingering, err := a.target.client.Get(ctx, a.Object.ID); err != nil {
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
			return withAdvice(a.Object, refusal, "it is marked "+marker+", so it is not deleted and created again")
		}
	}
	// Only the manifest can give permission. An annotation on the live object may come from an earlier manifest.
	permission := a.Object.Annotations[manifest.RecreateAnnotation]
	readyPods, _, _ := unstructured.NestedInt64(current.Object, "status", "ready")
	if kind == manifest.Job && readyPods > 0 && permission == "" {
		return fmt.Errorf("%w: its old version is still running", ErrNotYet)
	}
	if a.Object.Annotations[manifest.PruneAnnotation] != manifest.PruneAllow {
		// Judge the object with the marks that it is about to get, which may say that it is shared.
		old.Annotations = a.Object.Annotations
		old.Labels = a.Object.Labels
		if loss := a.Loss(ctx, old); loss != "" {
			advice := adviceThatKeepsData(a.Object.Unstructured(), current, loss)
			return cmp.Or(checkStoredVersions(a.Object, current), withAdvice(a.Object, refusal, advice))
		}
	}
	immutable, _, _ := unstructured.NestedBool(current.Object, "immutable")
	restorable := slices.Contains(dataless, kind) || kind == manifest.ConfigMap && immutable
	if permission == "true" || permission == "" && restorable {
		return nil
	}
	advice := "to have it deleted and created again, annotate its manifest " + manifest.RecreateAnnotation + `: "true"`
	return cmp.Or(checkStoredVersions(a.Object, current), withAdvice(a.Object, refusal, advice))
}
