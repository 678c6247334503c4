package pruner

import (
	"context"
	"reflect"
	"slices"

	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
)

// evidence is what a hold depends on, apart from the manifests and the held object.
type evidence struct {
	objects []*cluster.Object
	// incomplete is set if a guard could not read what it needed.
	incomplete bool
}

// RestsOnOthers reports whether a hold can end without any change to the manifests or the candidates.
func (v Verdict) RestsOnOthers() bool {
	return v.Decision == Held && (v.evidence.incomplete || len(v.evidence.objects) > 0)
}

// StillHeld reports whether all the objects that cause the guards' holds are unchanged. That takes one or two
// requests for each kind. If it returns true, the holds stand; if not, judge the candidates again.
func StillHeld(ctx context.Context, lister Lister, verdicts []Verdict) bool {
	causes := map[manifest.ID]*cluster.Object{}
	var ids []manifest.ID
	for _, v := range withDecision(verdicts, Held) {
		if v.evidence.incomplete {
			return false
		}
		for _, object := range v.evidence.objects {
			if causes[object.ID] == nil {
				causes[object.ID] = object
				ids = append(ids, object.ID)
			}
		}
	}
	now := readObjects(ctx, lister, ids)
	return !slices.ContainsFunc(ids, func(id manifest.ID) bool { return !sameCause(causes[id], now[id].value) })
}

// sameCause reports whether an object is unchanged in all that the guards consider. They do not consider its
// status.
func sameCause(before, now *cluster.Object) bool {
	if now == nil || now.UID != before.UID {
		return false
	}
	// Any change counts for a Pod, which may have finished, and for an object of the channel, whose references may
	// have changed.
	if before.GroupKind() == manifest.Pod || before.Marks().Channel != "" && manifest.CanName(before.GroupKind()) {
		return now.ResourceVersion == before.ResourceVersion
	}
	return now.Terminating == before.Terminating &&
		keepReason(now) == keepReason(before) &&
		allowed(now) == allowed(before) &&
		reflect.DeepEqual(now.Owners, before.Owners)
}
