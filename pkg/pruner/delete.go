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

// Remover deletes and releases objects for the pruner. [cluster.Client] implements it.
type Remover interface {
	Delete(context.Context, *cluster.Object) error
	Release(context.Context, *cluster.Object) error
}

// maxConflicts is how many times a delete may find the object changed before the delete counts as failed.
const maxConflicts = 4

// Delete releases the Releasable objects and deletes the Deletable objects, in the reverse of the order in which
// objects are applied. It returns the updated verdicts. The objects in noWait are never Deferred.
func (p *Pruner) Delete(
	ctx context.Context, remover Remover, judged []Verdict, noWait sets.Set[types.UID],
) []Verdict {
	verdicts := slices.Clone(judged)
	for stage := manifest.StageCount - 1; stage >= 0; stage-- {
		if stage == manifest.StageCustom-1 {
			verdicts = DeferForOperators(verdicts, noWait)
		}
		inStage := func() []*Verdict {
			inOtherStage := func(v *Verdict) bool { return manifest.StageOf(v.GroupKind()) != stage }
			return slices.DeleteFunc(withDecision(verdicts, Deletable), inOtherStage)
		}
		// The verdicts assumed that all Deletable objects go, so the guards run again if one of them has stayed.
		// They always run again for Namespaces and CRDs, because something may have been put in them meanwhile.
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

// deleteAll deletes the objects that next returns, until next returns none. It judges an object again if the object
// has changed since its verdict.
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

// rejudge replaces the verdict on an object that has changed.
func (p *Pruner) rejudge(ctx context.Context, v *Verdict) error {
	m, err := p.matcher(v.Rule)
	if err != nil {
		return err
	}
	// This is a list and not a get, because only the server can tell whether the field selector still matches.
	byName := fields.OneTermEqualSelector("metadata.name", v.Name).String()
	selector := strings.TrimPrefix(m.FieldSelector+","+byName, ",")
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

// DeferForOperators returns a copy of the verdicts. If a deleted custom resource waits for a finalizer, the
// Deletable objects of earlier stages become Deferred, because the operator that removes the finalizer may be among
// them. Delete calls DeferForOperators itself; call it to see which objects would wait.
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
