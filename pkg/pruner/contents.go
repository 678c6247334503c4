package pruner

import (
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
)

// This file has the guards for what an object contains: data, or other objects.

// storesData holds volumes and volume claims, because no manifest can bring their data back.
func storesData(_ *review, candidate Candidate) (*hold, error) {
	if isStorage(candidate.Object) {
		return &hold{reason: "may hold data"}, nil
	}
	return nil, nil
}

func isStorage(object *cluster.Object) bool {
	return object.GroupKind() == manifest.PersistentVolume || object.GroupKind() == manifest.PersistentVolumeClaim
}

// isContainer reports whether Kubernetes deletes other objects with this one even though it does not own them.
func isContainer(object *cluster.Object) bool {
	return object.GroupKind() == manifest.Namespace || object.GroupKind() == manifest.CRD
}

// holdsOthers holds a Namespace or a CRD that still contains an object which would otherwise stay. An object would
// not stay if it is pruned too, or if its owners are.
func holdsOthers(r *review, candidate Candidate) (*hold, error) {
	switch candidate.GroupKind() {
	case manifest.Namespace:
		return r.namespaceContents(candidate.Object)
	case manifest.CRD:
		return r.instances(candidate.Object)
	}
	return nil, nil
}

func (r *review) namespaceContents(namespace *cluster.Object) (*hold, error) {
	inside := func(id manifest.ID) bool { return id.Namespace == namespace.Name }
	if h := holdForIDs("still holds the declared ", r.declaredWhere(inside)); h != nil {
		return h, nil
	}
	contents := func(kind schema.GroupKind) (*hold, error) {
		return r.survivors("still holds ", listKey{kind: kind, namespace: namespace.Name})
	}
	// Start with the kind that held the Namespace last time. That often saves listing every other kind.
	if cause, wasHeld := r.pruner.Causes[namespace.UID]; wasHeld {
		if h, err := contents(cause.GroupKind()); h != nil || err != nil {
			return h, err
		}
	}
	kinds, err := r.seen.namespacedKinds()
	var first *hold
	for _, kind := range kinds {
		h, failure := contents(kind)
		err = firstError(err, failure)
		if first == nil || h != nil && kind == manifest.PersistentVolumeClaim {
			first = h
		}
	}
	return first, err
}

func (r *review) instances(crd *cluster.Object) (*hold, error) {
	kind, err := r.seen.definedKind(crd.Name)
	if err != nil {
		return nil, err
	}
	ofKind := func(id manifest.ID) bool { return id.GroupKind() == kind }
	if h := holdForIDs("still defines the declared ", r.declaredWhere(ofKind)); h != nil {
		return h, nil
	}
	return r.survivors("still defines ", listKey{kind: kind})
}

func (r *review) declaredWhere(match func(manifest.ID) bool) []manifest.ID {
	var ids []manifest.ID
	for id, declared := range r.pruner.Declared {
		if declared.Skip == "" && match(id) {
			ids = append(ids, id)
		}
	}
	return ids
}

// survivors returns a hold if any listed object would be deleted only because its Namespace or its CRD is.
func (r *review) survivors(prefix string, key listKey) (*hold, error) {
	listed := r.seen.list(key)
	var certain, others []*cluster.Object
	for _, object := range listed.objects {
		// A terminating custom resource still needs its CRD and its operator until its finalizers have been
		// removed.
		finishing := key.namespace == "" && len(object.Finalizers) > 0
		switch {
		case key.namespace != "" && object.Namespace == "":
			// The kind of an earlier cause may be cluster-scoped. Such an object is not in the Namespace.
		case r.going.Has(object.UID) || object.Terminating && !finishing || isIncidental(object):
		case keepReason(object) != "" || systemReason(object) != "" || isStorage(object) && !allowed(object):
			certain = append(certain, object)
		default:
			others = append(others, object)
		}
	}
	staying, err := r.staying(others)
	err = firstError(listed.err, err)
	if errors.Is(err, errUnread) {
		return nil, err
	}
	return holdFor(prefix, append(certain, staying...)), err
}

// isIncidental reports whether an object is created automatically and holds nothing that would be missed, such as
// the Lease of a leader election or the Endpoints of a Service.
func isIncidental(object *cluster.Object) bool {
	kind := object.GroupKind()
	generated := kind == manifest.Endpoints && slices.Equal(object.Managers, []string{"kube-controller-manager"})
	isChannelds := object.Marks().Channel != "" || object.Labels[manifest.RecordLabel] != ""
	unclaimed := len(object.Owners) == 0 && !isChannelds && keepReason(object) == ""
	return unclaimed && (generated || kind == manifest.Lease || inEveryNamespace(object))
}
