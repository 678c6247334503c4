package plan

import (
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/pkg/manifest"
)

// maxUnverified is how many objects an addon's digest may leave out. With more, the digest verifies no object, and the
// whole addon is applied again after a restart.
const maxUnverified = 16

// Fingerprint identifies an object as the server returned it from an apply. While the live object has the same
// fingerprint, nobody has changed a field that channeld owns. The record stores one digest of all fingerprints of an
// addon, so a new process can verify them all with no extra request.
type Fingerprint struct {
	UID    types.UID
	Hash   string
	Fields uint64
}

// FingerprintOf returns the fingerprint of a live object.
func FingerprintOf(object *live.Object) Fingerprint {
	return Fingerprint{object.UID, object.Annotations[manifest.HashAnnotation], object.Fields}
}

// Undrifted returns the live objects of an addon that have not drifted, as proved by the addon's recorded digest.
func Undrifted(addon *record.Addon, own []*live.Object, jobs map[string]record.Job) []*live.Object {
	objects := slices.DeleteFunc(watchedForDrift(own, jobs), func(object *live.Object) bool {
		return slices.Contains(addon.Unverified, record.ShortUID(object.UID))
	})
	if digestOf(objects) != addon.Digest {
		return nil
	}
	return objects
}

// Fingerprints are the fingerprints of an addon's objects, as they were applied.
type Fingerprints sets.Set[Fingerprint]

// Fingerprints returns a copy of the remembered fingerprints.
func (m Memory) Fingerprints() Fingerprints {
	applied := sets.New[Fingerprint]()
	for _, history := range m {
		applied.Insert(history.Applied)
	}
	return Fingerprints(applied)
}

// Digest returns the digest of the addon's live objects that are as they were applied, and names the other objects.
func (f Fingerprints) Digest(own []*live.Object, jobs map[string]record.Job) (digest string, unverified []string) {
	var intact []*live.Object
	for _, object := range watchedForDrift(own, jobs) {
		if _, applied := f[FingerprintOf(object)]; applied {
			intact = append(intact, object)
		} else {
			unverified = append(unverified, record.ShortUID(object.UID))
		}
	}
	if len(unverified) > maxUnverified {
		return digestOf(nil), nil
	}
	slices.Sort(unverified)
	return digestOf(intact), unverified
}

// watchedForDrift leaves out the objects that may change or vanish with no drift: create-only objects,
// self-removing Jobs, and objects that are being deleted.
func watchedForDrift(objects []*live.Object, jobs map[string]record.Job) []*live.Object {
	return slices.DeleteFunc(slices.Clone(objects), func(object *live.Object) bool {
		selfRemoving := object.GroupKind() == manifest.Job && jobs[object.Key()].Hash != ""
		return object.Marks().CreateOnly() || selfRemoving || object.Terminating
	})
}

// digestOf returns a digest of the objects' fingerprints. Records store the result, so the algorithm must not change.
func digestOf(objects []*live.Object) string {
	parts := make([]string, len(objects))
	for i, object := range objects {
		parts[i] = string(object.UID) + object.Annotations[manifest.HashAnnotation] + strconv.FormatUint(object.Fields, 16)
	}
	slices.Sort(parts)
	return manifest.Hash(parts...)[:16]
}
