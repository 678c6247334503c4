package plan

import (
	"cmp"
	"slices"

	"channeld.io/channeld/pkg/channel"
	"channeld.io/channeld/pkg/channel/spec"
	"channeld.io/channeld/pkg/manifest"
)

// Release is the release of one of an addon's charts.
type Release struct {
	spec.Release
	// Content is a digest of the release's objects. It leaves out the Secret that keeps the generated values.
	Content string
	// Hooks are in the order in which they run.
	Hooks []*Object
}

func releasesOf(addon *Addon) (releases []*Release) {
	for _, rendered := range addon.Addon.Releases {
		release := &Release{Release: rendered}
		var digests []string
		for _, object := range addon.Objects {
			if object.Release != release.Key || release.KeepsGeneratedValuesIn(object) {
				continue
			}
			for _, variant := range append([]*manifest.Object{object.Object}, object.Namesakes...) {
				digests = append(digests, variant.Namespace+variant.Digest)
				if variant.Hook != nil {
					hook := &Object{channel.Declaration{Object: variant, Addon: object.Addon}, object.Marks}
					hook.Marks.File = variant.Position.File
					release.Hooks = append(release.Hooks, hook)
				}
			}
		}
		slices.Sort(digests)
		release.Content = manifest.Hash(digests...)[:16]
		slices.SortStableFunc(release.Hooks, func(a, b *Object) int {
			return cmp.Or(
				cmp.Compare(a.Hook.Weight, b.Hook.Weight),
				cmp.Compare(a.Name, b.Name),
				cmp.Compare(a.Stage(), b.Stage()),
			)
		})
		releases = append(releases, release)
	}
	return releases
}

// KeepsGeneratedValuesIn reports whether an object is the Secret that keeps the release's generated values.
func (r *Release) KeepsGeneratedValuesIn(object *Object) bool {
	return object.GroupKind() == manifest.Secret && object.Name == r.GeneratedSecretName
}
