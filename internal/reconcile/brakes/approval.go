package brakes

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/pkg/manifest"
	"channeld.io/channeld/pkg/pruner"
)

// Approvals are the objects that a person has let go. They are remembered one by
// one, since the hold changes as they go.
type Approvals struct {
	// Brakes are released from the brakes, and Operators from waiting for a custom
	// resource: approving a mass delete does not put an operator before its resources.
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

// ID returns what `prune approve` takes for exactly these objects, or "" for none.
// It is stored in records, and so must not change.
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

// With returns the approvals and more.
func (a Approvals) With(more Approvals) Approvals {
	return Approvals{a.Brakes.Union(more.Brakes), a.Operators.Union(more.Operators)}
}

// Only drops the approvals of other objects than some, so that none releases an
// object on another occasion.
func (a Approvals) Only(uids sets.Set[types.UID]) Approvals {
	return Approvals{a.Brakes.Intersection(uids), a.Operators.Intersection(uids)}
}

// Has reports whether a person has let an object go.
func (a Approvals) Has(uid types.UID) bool { return a.Brakes.Has(uid) || a.Operators.Has(uid) }

// Empty reports whether nothing is approved.
func (a Approvals) Empty() bool { return len(a.Brakes)+len(a.Operators) == 0 }
