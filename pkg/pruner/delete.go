package pruner

import (
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/fields"

	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
	"channeld.io/channeld/pkg/parallel"
)

// DeleteOptions say how Delete deletes.
type DeleteOptions struct {
	// Delete deletes one object as [cluster.Client.Delete] does.
	Delete func(context.Context, *cluster.Object) error
	// Urgent, if set, names the objects that do not wait for terminating
	// custom resources.
	Urgent func(*cluster.Object) bool
}

// maxConflicts is how often an object may change under a delete before it counts as failed.
const maxConflicts = 4

// Delete deletes the Doomed among the verdicts, in the reverse of the order in
// which objects are applied, and returns the verdicts as they then stand.
func (p *Pruner) Delete(ctx context.Context, judged []Verdict, options DeleteOptions) []Verdict {
	verdicts := slices.Clone(judged)
	for stage := manifest.StageCount - 1; stage >= 0; stage-- {
		if stage == manifest.StageCustom-1 {
			DeferForOperators(verdicts, options.Urgent)
		}
		inStage := func() []*Verdict {
			return slices.DeleteFunc(withDecision(verdicts, Doomed), func(v *Verdict) bool { return manifest.StageOf(v.GroupKind()) != stage })
		}
		// What was judged together no longer goes together if one of them has
		// stayed. Containers are looked into again in any case, since time has passed.
		containers := stage == manifest.StageDefinitions && len(withDecision(verdicts, Deleted)) > 0
		if len(inStage()) > 0 && (containers || len(leaving(verdicts)) < len(leaving(judged))) {
			p.Review(ctx, verdicts)
		}
		p.deleteAll(ctx, verdicts, inStage, options)
	}
	return verdicts
}

// deleteAll deletes what next returns until that is nothing, judging again the
// objects that have changed since they were judged.
func (p *Pruner) deleteAll(ctx context.Context, verdicts []Verdict, next func() []*Verdict, options DeleteOptions) {
	for attempt := 1; ; attempt++ {
		parallel.Each(next(), parallel.Requests, func(v *Verdict) {
			err := options.Delete(ctx, v.Object)
			if err == nil {
				v.Decision = Deleted
				return
			}
			if apierrors.IsConflict(err) && attempt < maxConflicts {
				err = p.lookAgain(ctx, v)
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

// lookAgain renews the verdict on an object that has changed.
func (p *Pruner) lookAgain(ctx context.Context, v *Verdict) error {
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

// DeferForOperators turns the Doomed of earlier stages into Deferred, in place,
// while a custom resource waits for a finalizer: the operator that removes it
// may be among them. Delete calls it; call it on a copy to see what would wait.
func DeferForOperators(verdicts []Verdict, urgent func(*cluster.Object) bool) {
	var waiting []manifest.ID
	for _, v := range verdicts {
		if manifest.StageOf(v.GroupKind()) == manifest.StageCustom && len(v.Finalizers) > 0 &&
			(v.Decision == Deleted || v.Decision == Terminating || v.Decision == Failed) {
			waiting = append(waiting, v.ID)
		}
	}
	if len(waiting) == 0 {
		return
	}
	for _, v := range withDecision(verdicts, Doomed) {
		if manifest.StageOf(v.GroupKind()) < manifest.StageCustom && (urgent == nil || !urgent(v.Object)) {
			v.Decision, v.Reason = Deferred, fmt.Sprintf("may be needed to finish deleting %s", some(waiting))
		}
	}
}
