package pruner

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
)

// Options adjust Prune. The zero value suits a program that selects by label.
type Options struct {
	// Namespace is that of objects that name none; "default" unless set.
	Namespace string
	// Channel and Addon are the values of the channeld.io/channel and
	// channeld.io/addon labels on the caller's objects, if they bear channeld's
	// marks. An entry with no labelSelector needs both.
	Channel, Addon string
	// DryRun stops after Judge.
	DryRun bool
}

// Prune deletes the objects that spec covers and that objects lacks. Call it
// after applying them. It returns a verdict on every such object, and the
// joined errors of the lists and deletes that failed; one failure stops no
// other delete. A nil spec deletes nothing, and neither does a bad one.
func Prune(ctx context.Context, client *cluster.Client, objects []*manifest.Object, spec *PruneSpec, options Options) ([]Verdict, error) {
	if spec == nil {
		return nil, nil
	}
	if spec.Auto {
		return nil, fmt.Errorf("%w: auto needs channeld's record: list the kinds", ErrBadSpec)
	}
	client.Forget()
	p := &Pruner{Lister: client, Channel: options.Channel}
	if err := p.declare(ctx, objects, cmp.Or(options.Namespace, metav1.NamespaceDefault)); err != nil {
		return nil, err
	}
	candidates, findErr := p.Find(ctx, spec.Rules(options.Addon))
	if errors.Is(findErr, ErrBadSpec) {
		return nil, findErr
	}
	if err := p.declareAliases(ctx, candidates); err != nil {
		return nil, errors.Join(findErr, err)
	}
	verdicts := p.Judge(ctx, candidates)
	if !options.DryRun {
		verdicts = p.Delete(ctx, verdicts, DeleteOptions{Delete: client.Delete})
	}
	errs := []error{findErr}
	for _, verdict := range verdicts {
		if verdict.Err != nil {
			errs = append(errs, fmt.Errorf("deleting %s: %w", verdict.ID, verdict.Err))
		}
	}
	return verdicts, errors.Join(errs...)
}

func (p *Pruner) declare(ctx context.Context, objects []*manifest.Object, namespace string) error {
	catalog, err := p.Lister.Catalog(ctx)
	if err != nil {
		return err
	}
	p.Declared, p.DeclaredUIDs = sets.New[manifest.ID](), sets.New[types.UID]()
	for _, object := range objects {
		resource, err := catalog.Find(object.GroupKind(), "")
		p.Declared.Insert(object.InScope(err != nil || resource.Namespaced, namespace))
	}
	return nil
}

// declareAliases looks up the declared objects that may be a candidate under
// another API group.
func (p *Pruner) declareAliases(ctx context.Context, candidates []Candidate) error {
	ungrouped := func(id manifest.ID) manifest.ID {
		return manifest.NewID(schema.GroupKind{Kind: id.Kind}, id.Namespace, id.Name)
	}
	suspects := sets.New[manifest.ID]()
	for _, candidate := range candidates {
		suspects.Insert(ungrouped(candidate.ID))
	}
	for id := range p.Declared {
		if !suspects.Has(ungrouped(id)) {
			continue
		}
		live, err := p.Lister.Get(ctx, id)
		if err != nil {
			return err
		}
		if live != nil {
			p.DeclaredUIDs.Insert(live.UID)
		}
	}
	return nil
}
