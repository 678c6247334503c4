package applier

import (
	"bytes"
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
)

// replicasRule says who has the last word on an object's count of replicas.
type replicasRule int

const (
	// toController leaves the count to a controller that has set it.
	toController replicasRule = iota
	toManifest
	// toAutoscaler also leaves one that has no owner, as zero has after a scale.
	toAutoscaler
)

func replicasOf(object *unstructured.Unstructured) (string, bool) {
	count := valueAt(object.Object, replicas)
	return fmt.Sprint(count), count != nil
}

// decideReplicas asks the cluster only when the count is no longer ours, and is
// either new in the manifest or has no owner.
func (a *attempt) decideReplicas(ctx context.Context) error {
	if a.Live.OwnsReplicas || a.Live.Marks().Channel == "" || !bytes.Contains(a.Object.JSON(), []byte(`"replicas":`)) || a.Object.GroupKind() == manifest.CRD {
		return nil
	}
	count, isDeclared := replicasOf(a.manifest())
	if !isDeclared {
		return nil
	}
	settled := a.Live.Annotations[manifest.ReplicasAnnotation]
	isNew := a.previous != nil && count != settled
	current, err := a.get(ctx)
	if err != nil {
		return err
	}
	owned := cluster.OwnedBy(current.GetManagedFields(), func(metav1.ManagedFieldsEntry) bool { return true }).Has(replicas)
	scaledToZero := !owned && valueAt(current.Object, replicas) == int64(0)
	if !isNew && !scaledToZero {
		return nil
	}
	scaled := a.isIgnored(replicas)
	if !scaled {
		scaled, err = a.isAutoscaled(ctx)
	}
	switch {
	case err != nil:
		return err
	case !scaled || !owned && !scaledToZero:
		a.replicasRule = toManifest
		return nil
	}
	a.replicasRule = toAutoscaler
	if isNew { // it is still to be applied once the autoscaler has gone
		a.desired.SetAnnotations(with(a.desired.GetAnnotations(), manifest.ReplicasAnnotation, settled))
	}
	return nil
}

// isAutoscaled reports whether an autoscaler that is not about to be pruned targets the object.
func (a *attempt) isAutoscaled(ctx context.Context) (bool, error) {
	found := false
	query := cluster.Query{Kind: manifest.Autoscaler, Namespace: a.Object.Namespace, Content: true}
	_, err := a.client.Visit(ctx, query, func(listed metav1.Object) error {
		autoscaler, _ := listed.(*unstructured.Unstructured)
		target, _, _ := unstructured.NestedStringMap(autoscaler.Object, "spec", "scaleTargetRef")
		targets := target["kind"] == a.Object.Kind && target["name"] == a.Object.Name
		found = found || targets && !a.IsLeftover(cluster.Describe(manifest.Autoscaler, listed))
		return nil
	})
	if apierrors.IsForbidden(err) {
		return false, nil // a narrow Role, under which nothing of the channel's autoscales
	}
	return found, err
}
