package reconcile

import (
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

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
	declared, undeclared := sets.New[string](), sets.New[string]()
	vouched := false
	for _, object := range p.before {
		if p.declared[object.ID] != nil {
			declared.Insert(shortUID(object.UID))
		} else {
			undeclared.Insert(shortUID(object.UID))
		}
		vouched = vouched || p.declared[object.ID] != nil || p.addons[object.Marks().Addon] != nil && p.frozen(object.Marks().Addon)
	}
	remaining := func(uids []string) []string {
		if len(p.unlisted) > 0 {
			return sets.List(sets.New(uids...).Difference(declared))
		}
		return sets.List(sets.New(uids...).Intersection(undeclared))
	}
	switch {
	case declared.HasAny(doubts.Disjoint...):
		doubts.Disjoint = nil
	case !vouched && len(candidates) > 0 && len(p.unlisted) == 0:
		doubts.Disjoint = sets.List(undeclared)
	}
	doubts.Disjoint, doubts.Unrecorded = remaining(doubts.Disjoint), remaining(doubts.Unrecorded)

	count := len(p.deletable(candidates))
	if size := p.size(candidates); count <= massFloor && len(p.unlisted) == 0 {
		doubts.Baseline = 0
	} else if doubts.Baseline == 0 && p.massReason(count, size) != "" {
		doubts.Baseline = size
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
