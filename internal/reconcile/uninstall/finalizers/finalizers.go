// Package finalizers takes finalizers off objects whose controller is gone.
package finalizers

import (
	"context"
	"errors"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/util/retry"

	"channeld.io/channeld/internal/base/parallel"
	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
)

// Outcome is the result of Strip for one object.
type Outcome struct {
	ID       manifest.ID
	Stripped bool
	Err      error
}

// Find returns the objects of the given kinds, in all namespaces, that match a label selector and have the named
// finalizer.
func Find(
	ctx context.Context, client *cluster.Client, name, selector string, kinds []schema.GroupKind,
) ([]*cluster.Object, error) {
	found, errs := parallel.Try(kinds, parallel.Requests, func(kind schema.GroupKind) ([]*cluster.Object, error) {
		return client.List(ctx, cluster.Query{Kind: kind, Labels: selector})
	})
	lacksIt := func(o *cluster.Object) bool { return !slices.Contains(o.Finalizers, name) }
	return slices.DeleteFunc(slices.Concat(found...), lacksIt), errors.Join(errs...)
}

// Strip takes the named finalizers off an object, and writes nothing if it has
// none of them. The write is conditional on the version that was read, so a
// finalizer that is added at the same moment survives.
func Strip(ctx context.Context, client *cluster.Client, object *cluster.Object, names []string) Outcome {
	outcome := Outcome{ID: object.ID}
	isNamed := func(name string) bool { return slices.Contains(names, name) }
	current, backoff := object, retry.DefaultRetry
	backoff.Steps = 10
	err := retry.RetryOnConflict(backoff, func() error {
		if current == nil {
			var err error
			current, err = client.Get(ctx, object.ID)
			if current == nil || current.UID != object.UID {
				return err
			}
		}
		kept := slices.DeleteFunc(append([]string{}, current.Finalizers...), isNamed)
		if len(kept) == len(current.Finalizers) {
			return nil
		}
		patch := cluster.MetadataPatch{ResourceVersion: current.ResourceVersion, Finalizers: &kept}
		err := client.PatchMetadata(ctx, object.ID, patch, cluster.FieldManager+"-finalizers")
		current = nil
		outcome.Stripped = err == nil
		return err
	})
	if !apierrors.IsNotFound(err) {
		outcome.Err = err
	}
	return outcome
}
