package pruner

import (
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
)

// Candidate is a live object that a rule covers and no manifest declares.
type Candidate struct {
	*cluster.Object
	// Rule is the first rule that covers the object.
	Rule Rule
}

// Addon returns the label of the addon that the candidate is counted under.
func (c Candidate) Addon() string {
	if addon := c.Marks().Addon; addon != "" {
		return addon
	}
	return c.Rule.Addon
}

// Decision is what becomes of a candidate.
type Decision string

// The decisions of Judge.
const (
	// Deletable means that no guard speaks against deleting the object.
	Deletable Decision = "deletable"
	// Releasable means that the object is shared with another manager: it loses
	// channeld's marks and is otherwise left as it is.
	Releasable Decision = "releasable"
	// Kept means that the object is never deleted.
	Kept Decision = "kept"
	// Held means that the object stays until the cause goes away, or until it is annotated channeld.io/prune:
	// allow.
	Held Decision = "held"
	// Terminating means that the object was deleted earlier and still exists.
	Terminating Decision = "terminating"
)

// The decisions of Delete. If an object has changed since it was judged, Delete may also return a decision of
// Judge.
const (
	// Deleted means that the server accepted the delete, or had no such object.
	Deleted Decision = "deleted"
	// Released means that channeld's marks have been removed from the object.
	Released Decision = "released"
	// Deferred means that the object is not deleted until a custom resource has finished terminating, because the
	// object may be part of that resource's operator. Prune again later.
	Deferred Decision = "deferred"
	// Failed means that the request has failed. Verdict.Err says why.
	Failed Decision = "failed"
)

// Due reports whether Delete would act on the decision.
func (d Decision) Due() bool { return d == Deletable || d == Releasable }

// Verdict is the decision on one candidate, with a reason in words.
type Verdict struct {
	Candidate
	Decision Decision
	Reason   string
	// Cause is the other object because of which a guard holds this object. If the guard could not list a kind,
	// Cause has that kind and no name.
	Cause manifest.ID
	Err   error

	evidence evidence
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

// leaving returns the UIDs of the objects that this prune deletes or has deleted.
func leaving(verdicts []Verdict) sets.Set[types.UID] {
	uids := sets.New[types.UID]()
	for _, v := range verdicts {
		if v.Decision == Deletable || v.Decision == Deleted || v.Decision == Terminating {
			uids.Insert(v.UID)
		}
	}
	return uids
}
