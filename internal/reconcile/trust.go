package reconcile

import (
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/types"

	"channeld.io/channeld/internal/applier"
	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/pkg/manifest"
)

// maxUnverified is how many objects an addon's digest may leave out. Beyond that
// the addon has no digest, and is applied whole after a restart.
const maxUnverified = 16

// fingerprint is an object as the server answered our last apply. While the live
// object has the same, nobody has touched a field of ours.
type fingerprint struct {
	uid    types.UID
	hash   string
	fields uint64
}

func fingerprintOf(object *live.Object) fingerprint {
	return fingerprint{object.UID, object.Annotations[manifest.HashAnnotation], object.Fields}
}

// trust holds the fingerprints. The record has one digest of them per addon,
// from which a new process learns them all with no request.
type trust struct {
	prints map[manifest.ID]fingerprint
	seeded bool
}

func (t *trust) intact(object *live.Object) bool {
	return t.prints[object.ID] == fingerprintOf(object)
}

// byAddon groups the objects whose drift matters. Create-only objects may be
// edited, and self-removing Jobs come and go.
func (p *pass) byAddon(objects []*live.Object) map[string][]*live.Object {
	grouped := map[string][]*live.Object{}
	for _, object := range objects {
		if marks := object.Marks(); !applier.IsCreateOnlyHash(marks.Hash) && (object.GroupKind() != manifest.Job || p.state.Jobs[object.Key()].Hash == "") {
			grouped[marks.Addon] = append(grouped[marks.Addon], object)
		}
	}
	return grouped
}

func (p *pass) seedTrust() {
	if p.trust.seeded {
		return
	}
	if p.trust.seeded = len(p.unlisted) == 0; p.trust.prints == nil {
		p.trust.prints = map[manifest.ID]fingerprint{}
	}
	for label, objects := range p.byAddon(p.before) {
		addon := p.state.Addons[label]
		if addon == nil {
			continue
		}
		objects = slices.DeleteFunc(objects, func(object *live.Object) bool { return slices.Contains(addon.Unverified, shortUID(object.UID)) })
		if digestOf(objects) == addon.Digest {
			for _, object := range objects {
				p.trust.prints[object.ID] = fingerprintOf(object)
			}
		}
	}
}

// recordTrust gives each addon the digest of its intact objects.
func (p *pass) recordTrust(marked []*live.Object) {
	grouped := p.byAddon(marked)
	for label, addon := range p.state.Addons {
		p.recordAddonTrust(addon, grouped[label])
	}
	for id := range p.trust.prints {
		if p.declared[id] == nil && p.cache.Object(id) == nil {
			delete(p.trust.prints, id)
		}
	}
}

func (p *pass) recordAddonTrust(addon *record.Addon, objects []*live.Object) {
	addon.Unverified = nil
	intact := slices.DeleteFunc(objects, func(object *live.Object) bool {
		if !p.trust.intact(object) {
			addon.Unverified = append(addon.Unverified, shortUID(object.UID))
		}
		return !p.trust.intact(object)
	})
	slices.Sort(addon.Unverified)
	if addon.Digest = digestOf(intact); len(addon.Unverified) > maxUnverified {
		addon.Digest, addon.Unverified = digestOf(nil), nil
	}
}

func digestOf(objects []*live.Object) string {
	parts := make([]string, len(objects))
	for i, object := range objects {
		parts[i] = string(object.UID) + object.Annotations[manifest.HashAnnotation] + strconv.FormatUint(object.Fields, 16)
	}
	slices.Sort(parts)
	return manifest.Hash(parts...)[:16]
}

// shortUID is how the record names an object. A collision only makes channeld
// apply one object more, or hold one delete more.
func shortUID(uid types.UID) string {
	return string(uid[:min(len(uid), 8)])
}
