package applier

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
)

// replicasRule says who decides the spec.replicas of an object.
type replicasRule int

const (
	// toController leaves the field to a controller that has set it.
	toController replicasRule = iota
	// toManifest applies the count in the manifest.
	toManifest
	// toAutoscaler also leaves the field if it has no owner, as happens after a scale to zero.
	toAutoscaler
)

func replicasOf(object *unstructured.Unstructured) (string, bool) {
	count := valueAt(object.Object, replicas)
	return fmt.Sprint(count), count != nil
}

// decideReplicas chooses the replicasRule. It reads the cluster only if channeld no longer owns the field, and
// looks for an autoscaler only if the count is new in the manifest or the object has been scaled to zero.
func (a *attempt) decideReplicas(ctx context.Context) error {
	isNewToChanneld, isCRD := a.Live.Marks().Channel == "", a.Object.GroupKind() == manifest.CRD
	if a.Live.OwnsReplicas || isNewToChanneld || isCRD || !a.Object.Mentions(`"replicas":`) {
		return nil
	}
	count, isDeclared := replicasOf(a.body.decoded())
	if !isDeclared {
		return nil
	}
	settled := a.Live.Annotations[manifest.ReplicasAnnotation]
	isNew := a.body.previous != nil && count != settled
	current, err := a.target.get(ctx)
	if err != nil {
		return err
	}
	owned := cluster.OwnedBy(current.GetManagedFields(), anyManager).Has(replicas)
	scaledToZero := !owned && valueAt(current.Object, replicas) == int64(0)
	if !isNew && !scaledToZero {
		return nil
	}
	scaled := a.yields.isIgnored(replicas)
	if !scaled {
		scaled, err = a.isAutoscaled(ctx)
	}
	switch {
	case err != nil:
		return err
	case !scaled || !owned && !scaledToZero:
		a.yields.replicas = toManifest
		return nil
	}
	a.yields.replicas = toAutoscaler
	if isNew {
		// Keep the old count on record, so that the new count is applied once the autoscaler has gone.
		a.body.annotate(manifest.ReplicasAnnotation, settled)
	}
	return nil
}

// isAutoscaled reports whether an autoscaler targets the object. An autoscaler that is about to be pruned does not
// count.
func (a *attempt) isAutoscaled(ctx context.Context) (bool, error) {
	found := false
	query := cluster.Query{Kind: manifest.Autoscaler, Namespace: a.Object.Namespace, Content: true}
	_, err := a.target.client.Visit(ctx, query, func(listed metav1.Object) error {
		autoscaler, _ := listed.(*unstructured.Unstructured)
		target, _, _ := unstructured.NestedStringMap(autoscaler.Object, "spec", "scaleTargetRef")
		targets := target["kind"] == a.Object.Kind && target["name"] == a.Object.Name
		found = found || targets && !a.IsLeftover(cluster.Describe(manifest.Autoscaler, listed))
		return nil
	})
	if apierrors.IsForbidden(err) {
		// An account that may not list autoscalers cannot have applied any.
		return false, nil
	}
	return found, err
}
