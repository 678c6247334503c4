package pruner

import (
	"context"
	"strings"

	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
)

// Judge runs the guards and returns a verdict for each candidate, in the same order. The candidates are judged
// together: a Namespace may be deleted with its contents, but only if all of the contents are deleted.
func (p *Pruner) Judge(ctx context.Context, candidates []Candidate) []Verdict {
	verdicts := make([]Verdict, len(candidates))
	for i, candidate := range candidates {
		verdicts[i] = p.Screen(candidate)
	}
	p.Review(ctx, verdicts)
	return verdicts
}

// Screen runs only the guards that need nothing but the object itself. It makes no request.
func (p *Pruner) Screen(candidate Candidate) Verdict {
	verdict := Verdict{Candidate: candidate, Decision: Deletable}
	never, sharing := p.neverDeleted(candidate.Object), sharedReason(candidate.Object)
	switch {
	case never != "":
		verdict.Decision, verdict.Reason = Kept, never
	case candidate.Terminating:
		verdict.Decision, verdict.Reason = Terminating, TerminatingReason(candidate.Object)
	case sharing == "" || allowed(candidate.Object):
	case candidate.Marks().Channel == "":
		verdict.Decision, verdict.Reason = Kept, sharing
	default:
		verdict.Decision, verdict.Reason = Releasable, sharing
	}
	return verdict
}

// Review judges the Deletable verdicts again, in place. Call it after deciding to keep some of the objects, because
// whatever those objects contain or use must then stay too.
func (p *Pruner) Review(ctx context.Context, verdicts []Verdict) {
	r := newReview(p, verdicts, newSnapshot())
	for !r.settle(allGuards) {
		r.seen.fill(ctx, p.Lister)
	}
}

// Loss says what data, or which other objects, would be lost if an object were deleted. It returns "" if nothing
// would. It is for an object that is deleted in order to be created again, which restores neither.
func (p *Pruner) Loss(ctx context.Context, object *cluster.Object) string {
	if reason := sharedReason(object); reason != "" {
		return reason
	}
	// Ignore a channeld.io/prune: allow on the live object, because it may come from an earlier manifest.
	unannotated := *object
	unannotated.Annotations = nil
	alone := []Verdict{{Candidate: Candidate{Object: &unannotated}, Decision: Deletable}}
	r := newReview(p, alone, newSnapshot())
	for !r.settle(lossGuards) {
		r.seen.fill(ctx, p.Lister)
	}
	return strings.TrimSuffix(alone[0].Reason, AllowAdvice)
}

// TerminatingReason says what a deleted object still waits for.
func TerminatingReason(object *cluster.Object) string {
	if len(object.Finalizers) == 0 {
		return "is being deleted"
	}
	return "is being deleted and waits for finalizer " + strings.Join(object.Finalizers, ", ")
}

// allowed reports whether a person has allowed the object to be deleted, whatever is lost with it.
func allowed(object *cluster.Object) bool {
	return object.Annotations[manifest.PruneAnnotation] == manifest.PruneAllow
}
