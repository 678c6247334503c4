package release

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"channeld.io/channeld/internal/base/parallel"
	"channeld.io/channeld/internal/reconcile/plan"
	"channeld.io/channeld/internal/reconcile/result"
	"channeld.io/channeld/internal/reconcile/write"
	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
	"channeld.io/channeld/pkg/pruner"
)

// cleanUp honours the hooks' delete policies. The Jobs that stay get their time to live.
func (r *hookRun) cleanUp(ctx context.Context, succeeded []*plan.Object, failed *plan.Object) error {
	going, staying := byDeletePolicy(succeeded, failed)
	_, err := r.remove(ctx, going, true)
	for _, hook := range staying {
		if seconds, found := ttlOf(hook.Object); found {
			err = errors.Join(err, r.turn.Writer.SetJobTTL(ctx, hook.ID, seconds))
		}
	}
	return err
}

// byDeletePolicy splits the hooks that have run into those that are deleted now and those that stay. failed may be nil.
func byDeletePolicy(succeeded []*plan.Object, failed *plan.Object) (going, staying []*plan.Object) {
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
	return going, staying
}

// remove deletes the objects of some hooks under the guards, and never a definition. It
// returns why the last that stays does. What is deleted only to be made again is not reported.
func (r *hookRun) remove(ctx context.Context, hooks []*plan.Object, report bool) (spared string, err error) {
	if slices.ContainsFunc(hooks, isDefinition) {
		spared, hooks = "defines a kind", slices.DeleteFunc(slices.Clone(hooks), isDefinition)
	}
	objects, errs := parallel.Try(hooks, parallel.Requests, func(hook *plan.Object) (*cluster.Object, error) {
		return r.turn.Connection.Get(ctx, hook.ID)
	})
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
	p := r.guards()
	verdicts := p.Judge(ctx, candidates)
	for i, v := range verdicts {
		if v.Decision == pruner.Releasable { // it is still declared, and keeps its marks
			verdicts[i].Decision = pruner.Kept
		}
	}
	for _, v := range r.turn.Writer.Delete(ctx, write.Deletion{Pruner: p, Verdicts: verdicts}) {
		switch {
		case v.Decision == pruner.Failed:
			err = errors.Join(err, fmt.Errorf("deleting %s: %w", v.ID, v.Err))
		case v.Decision == pruner.Deleted && report:
			r.tell(news{change: r.outcome(byID[v.ID], result.Deleted)})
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
