package pruner

import (
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
)

// This file has the guard for objects that other objects still use.

// nameable lists the kinds that other objects refer to by name. The channel's own objects always count as users.
// The value is a kind of which every object in the cluster counts as a user too, or is empty.
var nameable = map[schema.GroupKind]schema.GroupKind{
	manifest.ConfigMap:             manifest.Pod,
	manifest.Secret:                manifest.Pod,
	manifest.ServiceAccount:        manifest.Pod,
	manifest.PriorityClass:         manifest.Pod,
	manifest.RuntimeClass:          manifest.Pod,
	manifest.StorageClass:          manifest.PersistentVolumeClaim,
	manifest.VolumeAttributesClass: manifest.PersistentVolumeClaim,
	manifest.IngressClass:          {},
	manifest.GatewayClass:          {},
	manifest.Service:               {},
}

// isNeeded holds an object that is still used by a Pod, by a volume claim, or by an object of the channel that
// stays.
func isNeeded(r *review, candidate Candidate) (*hold, error) {
	userKind, isNameable := nameable[candidate.GroupKind()]
	if !isNameable {
		return nil, nil
	}
	if h := holdForIDs("is still used by the declared ", r.declaredUsersOf(candidate.ID)); h != nil {
		return h, nil
	}
	var keys []listKey
	if !userKind.Empty() {
		keys = append(keys, listKey{kind: userKind, namespace: candidate.Namespace, references: true})
	}
	for _, key := range r.listsOfOwnUsers() {
		if mayName(key, candidate.ID) {
			keys = append(keys, key)
		}
	}
	var first *hold
	var err error
	for _, key := range keys {
		listed := r.seen.list(key)
		users, failure := r.staying(r.withoutCurrentManifest(key, listed.users[candidate.ID]))
		err = firstError(firstError(err, listed.err), failure)
		if first == nil && !errors.Is(err, errUnread) {
			first = holdFor("is still used by ", users)
		}
	}
	return first, err
}

// needs returns the objects that a user refers to and cannot do without. For a Pod that includes optional
// references, because a running Pod may rely on them.
func needs(user manifest.ID, references []manifest.Reference) []manifest.ID {
	var targets []manifest.ID
	for _, reference := range references {
		if !reference.Optional || user.GroupKind() == manifest.Pod {
			targets = union(targets, []manifest.ID{reference.Target(user.Namespace)})
		}
	}
	return targets
}

func (r *review) declaredUsersOf(id manifest.ID) []manifest.ID {
	if r.declaredUsers == nil {
		r.declaredUsers = map[manifest.ID][]manifest.ID{}
		for user, declared := range r.pruner.Declared {
			if declared.Skip != "" {
				continue
			}
			for _, target := range needs(user, declared.References) {
				r.declaredUsers[target] = append(r.declaredUsers[target], user)
			}
		}
	}
	return r.declaredUsers[id]
}

// listsOfOwnUsers returns the lists to read in order to learn what some of the channel's objects refer to. Those
// are the objects that stay and have no current manifest, such as held leftovers and the objects of a suspended
// addon.
func (r *review) listsOfOwnUsers() []listKey {
	if r.derived.ownLists != nil {
		return r.derived.ownLists
	}
	keys := sets.New[listKey]()
	for _, object := range r.pruner.Live {
		if r.lacksCurrentManifest(object) && !r.going.Has(object.UID) {
			keys.Insert(listKey{
				kind:       object.GroupKind(),
				namespace:  object.Namespace,
				labels:     ChannelSelector(r.pruner.Channel),
				references: true,
			})
		}
	}
	r.derived.ownLists = slices.Grow(keys.UnsortedList(), 1)
	slices.SortFunc(r.derived.ownLists, func(a, b listKey) int {
		return manifest.NewID(a.kind, a.namespace, "").Compare(manifest.NewID(b.kind, b.namespace, ""))
	})
	return r.derived.ownLists
}

func (r *review) lacksCurrentManifest(object *cluster.Object) bool {
	if !manifest.CanName(object.GroupKind()) || object.Terminating {
		return false
	}
	declared, marks := r.pruner.Declared[object.ID], object.Marks()
	return marks.Channel != "" && (declared == nil || declared.Skip != "" || declared.Digest != marks.Hash)
}

// withoutCurrentManifest keeps, from a list of the channel's objects, only the users that have no current manifest.
func (r *review) withoutCurrentManifest(key listKey, users []*cluster.Object) []*cluster.Object {
	if key.labels == "" {
		return users
	}
	return slices.DeleteFunc(slices.Clone(users), func(user *cluster.Object) bool {
		own := r.pruner.own(user.UID)
		return own == nil || !r.lacksCurrentManifest(own)
	})
}

// mayName reports whether the objects of a list can refer to a target at all. If not, the list need not be read.
func mayName(key listKey, target manifest.ID) bool {
	callsServices := key.kind == manifest.CRD || key.kind == manifest.APIService ||
		manifest.IsWebhookConfiguration(key.kind)
	switch {
	case callsServices || target.GroupKind() == manifest.Service:
		return callsServices && target.GroupKind() == manifest.Service
	case key.kind == manifest.Secret && target.GroupKind() != manifest.ServiceAccount:
		return false
	}
	return key.namespace == "" || target.Namespace == "" || key.namespace == target.Namespace
}
