package reconcile

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/pkg/pruner"
)

// size returns how many objects the channel had before this pass, counting those
// that it adopts or prunes without their bearing its marks.
func (p *pass) size(candidates []pruner.Candidate) int {
	size := len(p.before)
	for _, it := range p.items {
		if it.action == Adopted {
			size++
		}
	}
	for _, c := range candidates {
		if c.Marks().Channel == "" {
			size++
		}
	}
	return size
}

// doubt enters in the state what the brakes must still know once the applies
// have made the channel look healthy again.
func (p *pass) doubt(candidates []pruner.Candidate) {
	doubts := &p.state.Doubts
	vouched := slices.ContainsFunc(p.before, func(object *live.Object) bool {
		label := object.Marks().Addon
		return p.declared[object.ID] != nil || p.addons[label] != nil && p.frozen(label)
	})
	if !vouched && len(candidates) > 0 && len(p.unlisted) == 0 {
		doubts.Disjoint = nil
		for _, object := range p.before {
			doubts.Disjoint = append(doubts.Disjoint, shortUID(object.UID))
		}
	}
	count, size := len(p.deletable(candidates)), p.size(candidates)
	if doubts.Baseline == 0 && p.massReason(count, size) != "" {
		doubts.Baseline = size
	}
	p.dispel(p.before, count)
}

// dispel drops the doubts about objects that are declared again or gone.
// outstanding is how many deletes are still to be made.
func (p *pass) dispel(marked []*live.Object, outstanding int) {
	doubts := &p.state.Doubts
	if outstanding <= massFloor && len(p.unlisted) == 0 {
		doubts.Baseline = 0
	}
	if len(doubts.Disjoint)+len(doubts.Unrecorded) == 0 {
		return
	}
	declared, undeclared := sets.New[string](), sets.New[string]()
	for _, object := range marked {
		if p.declared[object.ID] != nil {
			declared.Insert(shortUID(object.UID))
		} else {
			undeclared.Insert(shortUID(object.UID))
		}
	}
	// A source that knows one of the objects is no stranger to the rest.
	if declared.HasAny(doubts.Disjoint...) {
		doubts.Disjoint = nil
	}
	for _, uids := range []*[]string{&doubts.Disjoint, &doubts.Unrecorded} {
		remaining := sets.New(*uids...).Difference(declared)
		if len(p.unlisted) == 0 {
			remaining = remaining.Intersection(undeclared)
		}
		*uids = sets.List(remaining)
		if len(*uids) == 0 {
			*uids = nil
		}
	}
}

// deletable returns the UIDs of the candidates that are neither kept for good
// nor already being deleted.
func (p *pass) deletable(candidates []pruner.Candidate) sets.Set[types.UID] {
	uids, screen := sets.New[types.UID](), pruner.Pruner{Channel: p.Channel}
	for _, c := range candidates {
		if screen.Screen(c).Decision == pruner.Doomed {
			uids.Insert(c.UID)
		}
	}
	return uids
}
