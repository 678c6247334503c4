package pruner

import (
	"errors"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
)

// This file has the guard for what the garbage collector would delete with an object. The API cannot list what an
// object owns. So the guard lists the few kinds that must not be lost, and follows their owner references upward.

// dependents describes the objects that must not be lost and that the candidates of one namespace own.
type dependents struct {
	// owned holds those objects by the UID of the candidate that owns them.
	owned map[types.UID][]*cluster.Object
	// contents says, for each owned Namespace or CRD, what it still contains.
	contents map[types.UID]*hold
	err      error
	// secretsErr is set if the account may not list Secrets.
	secretsErr error
}

// ownsOthers holds an object if the garbage collector would then delete something that must not be lost, such as a
// volume claim. The ownership may be indirect.
func ownsOthers(r *review, candidate Candidate) (*hold, error) {
	found := r.derived.dependents[candidate.Namespace]
	if found == nil {
		found = r.findDependents(candidate.Namespace)
		r.derived.dependents[candidate.Namespace] = found
	}
	err := found.err
	// Only a custom resource is held when Secrets cannot be listed. Operators make their resources the owners of
	// Secrets, but Kubernetes never does so for its own kinds.
	if manifest.StageOf(candidate.GroupKind()) == manifest.StageCustom {
		err = firstError(err, found.secretsErr)
	}
	h := holdFor("owns ", found.owned[candidate.UID])
	if h == nil {
		return nil, err
	}
	hasNoOtherOwner := func(owned *cluster.Object) bool { return len(r.fateOf(owned).pruned) == 1 }
	h.joint = !slices.ContainsFunc(found.owned[candidate.UID], hasNoOtherOwner)
	first := h.objects[0]
	h.objects = append(h.objects, r.fateOf(first).through...)
	if inside := found.contents[first.UID]; inside != nil {
		h.reason = "owns " + first.String() + ", which " + inside.reason
		h.objects = append(h.objects, inside.objects...)
		h.incomplete = inside.incomplete
	}
	return h, err
}

// findDependents searches one namespace, because a namespaced object can own objects only there. For cluster-scoped
// candidates, namespace is empty and it searches the whole cluster.
func (r *review) findDependents(namespace string) *dependents {
	found := &dependents{owned: map[types.UID][]*cluster.Object{}, contents: map[types.UID]*hold{}}
	own := r.ownThatMustStay(namespace)
	mustStay := sets.New[types.UID]()
	for _, object := range own {
		mustStay.Insert(object.UID)
	}
	isOwn := func(object *cluster.Object) bool { return mustStay.Has(object.UID) }
	listed := slices.DeleteFunc(r.listProtected(namespace, found), isOwn)

	for _, object := range slices.Concat(own, listed) {
		if object.Terminating || r.going.Has(object.UID) {
			continue
		}
		fate := r.fateOf(object)
		found.err = firstError(found.err, fate.err)
		if !fate.goes || len(fate.pruned) == 0 {
			continue
		}
		if isContainer(object) && !mustStay.Has(object.UID) && !r.containerMustStay(object, found) {
			continue
		}
		for _, uid := range fate.pruned {
			found.owned[uid] = append(found.owned[uid], object)
		}
	}
	return found
}

// ownThatMustStay returns the channel's objects that have owners and that have to survive the prune. A leftover
// that is Kept only because it has a controller may be deleted with that controller.
func (r *review) ownThatMustStay(namespace string) []*cluster.Object {
	expendable := sets.New[types.UID]()
	for _, v := range withDecision(r.verdicts, Kept) {
		holdsData := isStorage(v.Object) || isContainer(v.Object)
		if keepReason(v.Object) == "" && !r.pruner.declares(v.Object) && !holdsData {
			expendable.Insert(v.UID)
		}
	}
	var objects []*cluster.Object
	for _, object := range r.pruner.Live {
		if len(object.Owners) > 0 && (namespace == "" || object.Namespace == namespace) && !expendable.Has(object.UID) {
			objects = append(objects, object)
		}
	}
	return objects
}

// listProtected returns the volume claims, volumes, Namespaces, CRDs and Secrets marked to keep that have owners.
// It includes the objects that channeld has not applied.
func (r *review) listProtected(namespace string, found *dependents) []*cluster.Object {
	kinds := []schema.GroupKind{manifest.PersistentVolumeClaim, manifest.Secret}
	if namespace == "" {
		kinds = append(kinds, manifest.PersistentVolume, manifest.Namespace, manifest.CRD)
	}
	var objects []*cluster.Object
	for _, kind := range kinds {
		listed := r.seen.list(listKey{kind: kind, namespace: namespace})
		forbidden := apierrors.IsForbidden(listed.err)
		switch {
		case forbidden && kind == manifest.Secret:
			found.secretsErr = listed.err
		case forbidden && kind != manifest.PersistentVolumeClaim:
			// A cluster-scoped kind that this account may not list is left out of the check.
		default:
			found.err = firstError(found.err, listed.err)
		}
		for _, object := range listed.objects {
			if len(object.Owners) > 0 && !allowed(object) && (kind != manifest.Secret || keepReason(object) != "") {
				objects = append(objects, object)
			}
		}
	}
	return objects
}

// containerMustStay reports whether a Namespace or a CRD would be held if it were pruned itself.
func (r *review) containerMustStay(container *cluster.Object, found *dependents) bool {
	if keepReason(container) != "" || systemReason(container) != "" {
		return true
	}
	inside, err := holdsOthers(r, Candidate{Object: container})
	switch {
	case errors.Is(err, errUnread):
		found.err = err
		return false
	case inside == nil && err != nil:
		inside = cannotTell(err)
	}
	found.contents[container.UID] = inside
	return inside != nil
}
