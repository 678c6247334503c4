package pruner

import (
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/internal/base/phrase"
	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
)

// A guard returns the reason why an object has to stay for now, or nil. A guard makes no request. If it needs
// something that has not been read, it returns errUnread, and it is called again after the read.
type guard func(*review, Candidate) (*hold, error)

var (
	lossGuards = []guard{storesData, holdsOthers, ownsOthers}
	allGuards  = []guard{storesData, holdsOthers, isNeeded, unlocksData, runsOperator, ownsOthers}
)

// hold is a guard's reason not to delete an object.
type hold struct {
	reason string
	cause  manifest.ID
	// joint is set if holding another candidate would be enough. That is so if every object that would be lost with
	// this candidate also has another owner that is being pruned.
	joint bool
	evidence
}

// AllowAdvice ends the reason of each hold that the annotation channeld.io/prune: allow can lift.
const AllowAdvice = ": to delete it anyway, annotate it " + manifest.PruneAnnotation + "=" + manifest.PruneAllow

// review runs the guards over one set of verdicts.
type review struct {
	pruner   *Pruner
	verdicts []Verdict
	seen     *snapshot

	// going holds the objects that the present verdicts delete. Both going and derived are made anew for each round
	// of the guards.
	going   sets.Set[types.UID]
	derived derived

	declaredUsers map[manifest.ID][]manifest.ID
	// jointlyHeld are the verdicts with a joint hold that have not been reconsidered yet.
	jointlyHeld  []*Verdict
	reconsidered sets.Set[*Verdict]
}

// derived caches, for one round, the results that many candidates share.
type derived struct {
	fates      map[types.UID]*fate
	dependents map[string]*dependents // by namespace
	operators  map[string]*operator   // by addon
	ownLists   []listKey
}

func newReview(p *Pruner, verdicts []Verdict, seen *snapshot) *review {
	return &review{pruner: p, verdicts: verdicts, seen: seen, reconsidered: sets.New[*Verdict]()}
}

// settle runs the guards in rounds until they hold no more objects, because each hold may cause others. It returns
// false if more of the cluster has to be read first.
func (r *review) settle(guards []guard) bool {
	for {
		r.going = leaving(r.verdicts)
		r.derived = derived{fates: map[types.UID]*fate{}, dependents: map[string]*dependents{}}
		holds := map[*Verdict]*hold{}
		for _, verdict := range withDecision(r.verdicts, Deletable) {
			if h := r.ask(guards, verdict.Candidate); h != nil {
				holds[verdict] = h
			}
		}
		// The holds of a round take effect together, so that no verdict depends on the order of requests.
		if r.seen.incomplete() {
			return false
		}
		if len(holds) == 0 && !r.reconsider() {
			return true
		}
		for _, verdict := range r.necessary(holds) {
			h := holds[verdict]
			verdict.Decision, verdict.Reason = Held, h.reason+AllowAdvice
			verdict.Cause, verdict.evidence = h.cause, h.evidence
			if h.joint && !r.reconsidered.Has(verdict) {
				r.jointlyHeld = append(r.jointlyHeld, verdict)
			}
		}
	}
}

// necessary returns the verdicts to hold in this round. Joint holds come last and one at a time, because each may
// make the others unnecessary. The next round judges the remaining candidates again.
func (r *review) necessary(holds map[*Verdict]*hold) []*Verdict {
	held := slices.DeleteFunc(withDecision(r.verdicts, Deletable), func(v *Verdict) bool { return holds[v] == nil })
	certain := slices.DeleteFunc(slices.Clone(held), func(v *Verdict) bool { return holds[v].joint })
	if len(certain) > 0 || len(held) == 0 {
		return certain
	}
	return held[:1]
}

// reconsider makes one jointly held object Deletable again, because another owner may have been held since. It
// reports whether there was such an object. Each object is reconsidered only once.
func (r *review) reconsider() bool {
	if len(r.jointlyHeld) == 0 {
		return false
	}
	verdict := r.jointlyHeld[0]
	r.jointlyHeld = r.jointlyHeld[1:]
	r.reconsidered.Insert(verdict)
	*verdict = Verdict{Candidate: verdict.Candidate, Decision: Deletable}
	return true
}

// ask returns the first hold of any guard. A guard that fails also holds the object.
func (r *review) ask(guards []guard, candidate Candidate) *hold {
	if allowed(candidate.Object) {
		return nil
	}
	for _, guard := range guards {
		h, err := guard(r, candidate)
		switch {
		case errors.Is(err, errUnread) && isContainer(candidate.Object):
			// The contents of a container usually decide, so wait for them before reading the other guards' lists.
			return nil
		case errors.Is(err, errUnread):
			// Go on, so that the other guards' lists are read together with this guard's.
		case h != nil:
			return h
		case err != nil:
			return cannotTell(err)
		}
	}
	return nil
}

func cannotTell(err error) *hold {
	h := &hold{reason: fmt.Sprintf("cannot be shown safe to delete (%v)", err), evidence: evidence{incomplete: true}}
	if failure, ok := errors.AsType[*listError](err); ok {
		h.cause = manifest.NewID(failure.kind, "", "")
	}
	return h
}

// firstError returns the first error that is not nil, except that errUnread comes before any other error.
func firstError(first, next error) error {
	if first == nil || errors.Is(next, errUnread) {
		return next
	}
	return first
}

// holdForIDs returns a hold that names the first of the objects and counts the rest. It returns nil if there are
// none.
func holdForIDs(prefix string, ids []manifest.ID) *hold {
	if len(ids) == 0 {
		return nil
	}
	first := slices.MinFunc(ids, manifest.ID.Compare)
	h := &hold{reason: prefix + first.String(), cause: first}
	if len(ids) > 1 {
		h.reason += " " + phrase.AndMore(len(ids)-1)
	}
	return h
}

// holdFor is like holdForIDs for live objects. The first object becomes the evidence of the hold.
func holdFor(prefix string, objects []*cluster.Object) *hold {
	ids := make([]manifest.ID, len(objects))
	for i, object := range objects {
		ids[i] = object.ID
	}
	h := holdForIDs(prefix, ids)
	if h != nil {
		h.objects = []*cluster.Object{objects[slices.Index(ids, h.cause)]}
	}
	return h
}
