package pruner

import (
	"context"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
	"channeld.io/channeld/pkg/parallel"
)

// Judge puts each candidate before the guards and returns a verdict for each,
// in order. Candidates are judged together: a Namespace may go with what it
// holds, but only if all of that goes.
func (p *Pruner) Judge(ctx context.Context, candidates []Candidate) []Verdict {
	verdicts := make([]Verdict, len(candidates))
	for i, candidate := range candidates {
		verdicts[i] = p.Screen(candidate)
	}
	p.Review(ctx, verdicts)
	return verdicts
}

// Review judges the Doomed among the verdicts again, in place. Call it after
// sparing some of them, since what they hold or use must then stay as well.
func (p *Pruner) Review(ctx context.Context, verdicts []Verdict) {
	q := newInquiry(p, verdicts)
	for spared := true; spared; {
		doomed := withDecision(verdicts, Doomed)
		reasons := parallel.Map(doomed, parallel.Requests, func(v *Verdict) string { return q.hold(ctx, v.Object) })
		spared = false
		for i, verdict := range doomed {
			if reasons[i] != "" {
				verdict.Decision, verdict.Reason, spared = Held, reasons[i], true
				q.going.Delete(verdict.UID)
			}
		}
	}
}

// Screen applies the guards that need nothing but the object, and makes no request.
func (p *Pruner) Screen(candidate Candidate) Verdict {
	for _, guard := range neverGuards {
		if reason := guard(p, candidate.Object); reason != "" {
			return Verdict{Candidate: candidate, Decision: Kept, Reason: reason}
		}
	}
	if candidate.Terminating {
		return Verdict{Candidate: candidate, Decision: Terminating, Reason: TerminatingReason(candidate.Object)}
	}
	return Verdict{Candidate: candidate, Decision: Doomed}
}

// TerminatingReason says what a deleted object still waits for.
func TerminatingReason(object *cluster.Object) string {
	if len(object.Finalizers) == 0 {
		return "is being deleted"
	}
	return "is being deleted and waits for finalizer " + strings.Join(object.Finalizers, ", ")
}

// hold applies the guards that look around the object.
func (q *inquiry) hold(ctx context.Context, object *cluster.Object) string {
	if object.Annotations[manifest.PruneAnnotation] == manifest.PruneAllow {
		return ""
	}
	if reason := q.ask(ctx, holdGuards, object); reason != "" {
		return fmt.Sprintf("%s: to delete it anyway, annotate it %s=%s", reason, manifest.PruneAnnotation, manifest.PruneAllow)
	}
	return ""
}

// Loss says what data, or whose objects, would go with an object, or returns "".
// It is for a delete that is followed by a create, which brings back neither.
func Loss(ctx context.Context, lister Lister, object *cluster.Object) string {
	alone := []Verdict{{Candidate: Candidate{Object: object}, Decision: Doomed}}
	return newInquiry(&Pruner{Lister: lister}, alone).ask(ctx, lossGuards, object)
}

func (q *inquiry) ask(ctx context.Context, guards []holdGuard, object *cluster.Object) string {
	for _, guard := range guards {
		if reason, err := guard(ctx, q, object); err != nil {
			return fmt.Sprintf("cannot be shown safe to delete (%v)", err)
		} else if reason != "" {
			return reason
		}
	}
	return ""
}

func withDecision(verdicts []Verdict, decision Decision) []*Verdict {
	var matching []*Verdict
	for i := range verdicts {
		if verdicts[i].Decision == decision {
			matching = append(matching, &verdicts[i])
		}
	}
	return matching
}

// leaving returns the UIDs of the objects that this prune takes or has taken.
func leaving(verdicts []Verdict) sets.Set[types.UID] {
	uids := sets.New[types.UID]()
	for _, v := range verdicts {
		if v.Decision == Doomed || v.Decision == Deleted || v.Decision == Terminating {
			uids.Insert(v.UID)
		}
	}
	return uids
}
