package pruner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
)

// Options adjust Prune. The zero value suits a program that selects by label.
type Options struct {
	// Namespace is the namespace of the objects that name none. The default is "default".
	Namespace string
	// Channel and Addon are the values of the channeld.io/channel and
	// channeld.io/addon labels on the caller's objects, if they bear channeld's
	// marks. An entry with no labelSelector needs both.
	Channel, Addon string
	// DryRun returns the verdicts of Judge, and deletes nothing.
	DryRun bool
}

// Prune deletes the live objects that spec covers and that are not among objects. Call it after applying objects.
//
// Prune returns a verdict for each such live object. The error joins the errors of all the lists and deletes
// that have failed; one failure does not stop the other deletes. A nil or malformed spec deletes nothing.
func Prune(
	ctx context.Context, client *cluster.Client, objects []*manifest.Object, spec *PruneSpec, options Options,
) ([]Verdict, error) {
	if spec == nil {
		return nil, nil
	}
	if spec.Auto {
		return nil, fmt.Errorf("%w: auto needs channeld's record: list the kinds", ErrBadSpec)
	}
	declared, err := declare(ctx, client, objects, cmp.Or(options.Namespace, metav1.NamespaceDefault))
	if err != nil {
		return nil, err
	}
	finder := &Pruner{Lister: client, Channel: options.Channel, Declared: declared}
	candidates, findErr := finder.Find(ctx, spec.Rules(options.Addon))
	if len(candidates) == 0 || errors.Is(findErr, ErrBadSpec) {
		return nil, findErr
	}
	live, err := readDeclared(ctx, client, declared)
	if err != nil {
		return nil, errors.Join(findErr, err)
	}
	p := &Pruner{Lister: client, Channel: options.Channel, Declared: declared, Live: live}
	verdicts := p.Judge(ctx, candidates)
	if !options.DryRun {
		verdicts = p.Delete(ctx, client, verdicts, nil)
	}
	errs := []error{findErr}
	for _, verdict := range verdicts {
		if verdict.Err != nil {
			errs = append(errs, fmt.Errorf("deleting %s: %w", verdict.ID, verdict.Err))
		}
	}
	return verdicts, errors.Join(errs...)
}

// declare indexes the objects by the IDs that the cluster gives them.
func declare(
	ctx context.Context, client *cluster.Client, objects []*manifest.Object, namespace string,
) (map[manifest.ID]*manifest.Object, error) {
	catalog, err := client.Refresh(ctx)
	if err != nil {
		return nil, err
	}
	declared := make(map[manifest.ID]*manifest.Object, len(objects))
	for _, object := range objects {
		resource, err := catalog.Find(object.GroupKind(), "")
		declared[object.InScope(err != nil || resource.Namespaced, namespace)] = object
	}
	return declared, nil
}

// readDeclared returns the declared objects that exist. The guards need them, because a declared object may be
// owned by a candidate, or may be a candidate itself under another API group.
func readDeclared(
	ctx context.Context, lister Lister, declared map[manifest.ID]*manifest.Object,
) ([]*cluster.Object, error) {
	var live []*cluster.Object
	for _, found := range readObjects(ctx, lister, slices.Collect(maps.Keys(declared))) {
		if found.err != nil && !errors.Is(found.err, errUntraceable) {
			return nil, found.err
		}
		if found.value != nil {
			live = append(live, found.value)
		}
	}
	return live, nil
}
