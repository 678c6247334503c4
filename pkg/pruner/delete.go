package pruner

import (
	"context"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/internal/base/parallel"
	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
)

// Remover is how the pruner changes a cluster. [cluster.Client] is one.
type Remover interface {
	Delete(context.Context, *cluster.Object) error
	Release(context.Context, *cluster.Object) error
}

// maxConflicts is how often an object may change under a delete before it counts as failed.
const maxConflicts = 4

// Delete releases the Releasable among the verdicts and deletes the Deletable, in
// the reverse of the order in which objects are applied. It returns the verdicts
// as they then stand. The objects in noWait are never Deferred.
func (p *Pruner) Delete(ctx context.Context, remover Remover, judged []Verdict, noWait sets.Set[types.UID]) []Verdict {
	verdicts := slices.Clone(judged)
	for stage := manifest.StageCount - 1; stage >= 0; stage-- {
		if stage == manifest.StageCustom-1 {
			verdicts = DeferForOperators(verdicts, noWait)
		}
		inStage := func() []*Verdict {
			return slices.DeleteFunc(withDecision(verdicts, Deletable), func(v *Verdict) bool { return manifest.StageOf(v.GroupKind()) != stage })
		}
		// What was judged together no longer goes together if one of them has
		// stayed. Containers are looked into again in any case, since time has passed.
		containers := stage == manifest.StageDefinitions && len(withDecision(verdicts, Deleted)) > 0
		if len(inStage()) > 0 && (containers || len(leaving(verdicts)) < len(leaving(judged))) {
			p.Review(ctx, verdicts)
		}
		p.deleteAll(ctx, remover, verdicts, inStage)
	}
	parallel.Each(withDecision(verdicts, Releasable), parallel.Requests, func(v *Verdict) {
		v.Decision = Released
		if err := remover.Release(ctx, v.Object); err != nil {
			v.Decision, v.Reason, v.Err = Failed, "keeps its marks: "+err.Error(), err
		}
	})
	return verdicts
}

// deleteAll deletes what next returns until that is nothing, judging again the
// objects that have changed since they were judged.
func (p *Pruner) deleteAll(ctx context.Context, remover Remover, verdicts []Verdict, next func() []*Verdict) {
	for attempt := 1; ; attempt++ {
		parallel.Each(next(), parallel.Requests, func(v *Verdict) {
			err := remover.Delete(ctx, v.Object)
			if err == nil {
				v.Decision = Deleted
				return
			}
			if apierrors.IsConflict(err) && attempt < maxConflicts {
				err = p.rejudge(ctx, v)
			}
			if err != nil {
				v.Decision, v.Reason, v.Err = Failed, "cannot be deleted: "+err.Error(), err
			}
		})
		if len(next()) == 0 {
			return
		}
		p.Review(ctx, verdicts)
	}
}

// rejudge renews the verdict on an object that has changed.
func (p *Pruner) rejudge(ctx context.Context, v *Verdict) error {
	m, err := p.matcher(v.Rule)
	if err != nil {
		return err
	}
	// A list, because only the server can tell whether the field selector still matches.
	selector := strings.TrimPrefix(m.FieldSelector+","+fields.OneTermEqualSelector("metadata.name", v.Name).String(), ",")
	found, err := p.Lister.List(ctx, cluster.Query{Kind: v.GroupKind(), Namespace: v.Namespace, Fields: selector})
	switch {
	case err != nil:
		return err
	case len(found) == 1 && found[0].UID != v.UID:
		v.Decision, v.Reason = Kept, "was made anew after it was judged"
	case len(found) != 1 || !m.covers(found[0]):
		v.Decision, v.Reason = Kept, "is no longer covered by its prune entry"
	default:
		*v = p.Screen(Candidate{found[0], v.Rule})
	}
	return nil
}

// DeferForOperators returns the verdicts with the Deletable of earlier stages
// Deferred, if a custom resource waits for a finalizer: the operator that removes
// it may be among them. Delete does so too; call it to see what would wait.
func DeferForOperators(judged []Verdict, noWait sets.Set[types.UID]) []Verdict {
	verdicts := slices.Clone(judged)
	var waiting []manifest.ID
	for _, v := range verdicts {
		deleted := v.Decision == Deleted || v.Decision == Terminating || v.Decision == Failed
		if deleted && manifest.StageOf(v.GroupKind()) == manifest.StageCustom && len(v.Finalizers) > 0 {
			waiting = append(waiting, v.ID)
		}
	}
	h := holdForIDs("may be needed to finish deleting ", waiting)
	for _, v := range withDecision(verdicts, Deletable) {
		if h != nil && manifest.StageOf(v.GroupKind()) < manifest.StageCustom && !noWait.Has(v.UID) {
			v.Decision, v.Reason, v.Cause = Deferred, h.reason, h.cause
		}
	}
	return verdicts
}
