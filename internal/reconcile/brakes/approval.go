package brakes

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/pkg/manifest"
	"channeld.io/channeld/pkg/pruner"
)

// Approvals are the objects whose deletes a person has approved. They are remembered one by one, because the ID of the
// hold changes with each object that is deleted.
type Approvals struct {
	// Brakes are the objects that are released from the brakes. Operators are the objects that no longer wait for a
	// terminating custom resource. The sets are separate so that the approval of a mass delete does not delete an
	// operator before its resources.
	Brakes, Operators sets.Set[types.UID]
}

// Held returns what approving the decision's hold would release.
func (d Decision) Held() Approvals {
	held := Approvals{sets.New[types.UID](), sets.New[types.UID]()}
	for uid, hold := range d.Braked {
		if !hold.Passes {
			held.Brakes.Insert(uid)
		}
	}
	for _, v := range d.Verdicts {
		if v.Decision == pruner.Deferred {
			held.Operators.Insert(v.UID)
		}
	}
	return held
}

// ID returns the argument that `prune approve` takes for exactly these objects, or "" if there are no objects. Records
// store the result, so the algorithm must not change.
func (a Approvals) ID() string {
	var parts []string
	for uid := range a.Brakes {
		parts = append(parts, string(uid))
	}
	for uid := range a.Operators {
		parts = append(parts, string(uid)+"!")
	}
	if len(parts) == 0 {
		return ""
	}
	slices.Sort(parts)
	return manifest.Hash(parts...)[:12]
}

// With returns the union of two sets of approvals.
func (a Approvals) With(more Approvals) Approvals {
	return Approvals{a.Brakes.Union(more.Brakes), a.Operators.Union(more.Operators)}
}

// Only keeps only the approvals of the given objects, so that an old approval cannot release a later delete.
func (a Approvals) Only(uids sets.Set[types.UID]) Approvals {
	return Approvals{a.Brakes.Intersection(uids), a.Operators.Intersection(uids)}
}

// Has reports whether a person has approved the delete of an object.
func (a Approvals) Has(uid types.UID) bool { return a.Brakes.Has(uid) || a.Operators.Has(uid) }

// Empty reports whether nothing is approved.
func (a Approvals) Empty() bool { return len(a.Brakes)+len(a.Operators) == 0 }
