package hooks

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"channeld.io/channeld/internal/base/parallel"
	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/internal/reconcile/plan"
	"channeld.io/channeld/internal/reconcile/result"
	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
	"channeld.io/channeld/pkg/pruner"
)

// cleanUp honours the delete policies of the hooks that have succeeded, and of the one
// that has failed, if one has. The Jobs that stay get their time to live.
func (r *Run) cleanUp(ctx context.Context, succeeded []*plan.Object, failed *plan.Object) error {
	var going, staying []*plan.Object
	sort := func(hook *plan.Object, policy manifest.DeletePolicy) {
		if hasPolicy(hook, policy) {
			going = append(going, hook)
		} else {
			staying = append(staying, hook)
		}
	}
	for _, hook := range succeeded {
		sort(hook, manifest.HookSucceeded)
	}
	if failed != nil {
		sort(failed, manifest.HookFailed)
	}
	_, err := r.remove(ctx, going, true)
	for _, hook := range staying {
		err = errors.Join(err, r.restoreTTL(ctx, hook))
	}
	return err
}

func (r *Run) restoreTTL(ctx context.Context, hook *plan.Object) error {
	seconds, found := ttlOf(hook.Object)
	if !found {
		return nil
	}
	resource, err := r.Connection.Resource(ctx, hook.ID)
	if err != nil {
		return err
	}
	patch := fmt.Appendf(nil, `{"spec":{"ttlSecondsAfterFinished":%d}}`, seconds)
	_, err = r.Connection.Patch(ctx, resource, hook.ID, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: cluster.FieldManager})
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// remove deletes the objects of some hooks under the guards, and never a definition. It
// returns why the last that stays does. What is deleted only to be made again is not reported.
func (r *Run) remove(ctx context.Context, hooks []*plan.Object, report bool) (spared string, err error) {
	if slices.ContainsFunc(hooks, isDefinition) {
		spared, hooks = "defines a kind", slices.DeleteFunc(slices.Clone(hooks), isDefinition)
	}
	objects, errs := parallel.Try(hooks, parallel.Requests, func(hook *plan.Object) (*cluster.Object, error) { return r.Connection.Get(ctx, hook.ID) })
	if err := errors.Join(errs...); err != nil || len(hooks) == 0 {
		return spared, err
	}
	var candidates []pruner.Candidate
	byID := map[manifest.ID]*plan.Object{}
	for i, hook := range hooks {
		if objects[i] != nil && byID[hook.ID] == nil {
			byID[hook.ID] = hook
			rule := pruner.Rule{Addon: hook.Marks.Addon, KindSpec: pruner.KindSpec{Group: hook.Group, Kind: hook.Kind}}
			candidates = append(candidates, pruner.Candidate{Object: withoutClaims(objects[i]), Rule: rule})
		}
	}
	p := r.Pruner()
	verdicts := p.Judge(ctx, candidates)
	for i, v := range verdicts {
		if v.Decision == pruner.Releasable { // it is still declared, and keeps its marks
			verdicts[i].Decision = pruner.Kept
		}
	}
	remover := live.Remover{Client: r.Connection.Client, Cache: r.Cache, Before: func(*cluster.Object) error { return nil }}
	for _, v := range p.Delete(ctx, remover, verdicts, nil) {
		switch {
		case v.Decision == pruner.Failed:
			err = errors.Join(err, fmt.Errorf("deleting %s: %w", v.ID, v.Err))
		case v.Decision == pruner.Deleted && report:
			r.Changed(r.outcome(byID[v.ID], result.Deleted))
		case v.Decision != pruner.Deleted && v.Decision != pruner.Terminating:
			spared = v.Reason
		}
	}
	return spared, err
}

func isDefinition(hook *plan.Object) bool { return hook.GroupKind() == manifest.CRD }

// withoutClaims is for a Job that Helm has left behind, from a release that is being taken over.
func withoutClaims(object *cluster.Object) *cluster.Object {
	if object.Marks().Channel != "" {
		return object
	}
	free := *object
	free.Labels, free.Annotations = maps.Clone(object.Labels), maps.Clone(object.Annotations)
	for _, claim := range object.Claims() {
		for _, key := range claim.Keys {
			delete(free.Labels, key)
			delete(free.Annotations, key)
		}
	}
	return &free
}
