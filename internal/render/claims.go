package render

import (
	"slices"
	"strings"

	"channeld.io/channeld/internal/base/untyped"
	"channeld.io/channeld/pkg/channel/spec"
	"channeld.io/channeld/pkg/manifest"
)

// tieToClaims annotates the Secrets of a release with the release's volume claims, if the release
// has generated values. The data in a volume may be locked with a generated password, so the
// Secrets must not be pruned while the claims exist.
func tieToClaims(release spec.Release, objects []*manifest.Object) {
	if release.GeneratedSecretName == "" {
		return
	}
	var claims []string
	for _, object := range objects {
		if object.Release == release.Key {
			claims = append(claims, claimsOf(object)...)
		}
	}
	slices.Sort(claims)
	annotation := strings.Join(append([]string{release.Key.Name()}, claims...), ",")
	for i, object := range objects {
		if object.Release == release.Key && object.GroupKind() == manifest.Secret {
			objects[i] = object.Annotated(manifest.ClaimsAnnotation, annotation)
		}
	}
}

// claimsOf returns the name of a PersistentVolumeClaim, or the name prefixes of a StatefulSet's claims.
func claimsOf(object *manifest.Object) (names []string) {
	switch object.GroupKind() {
	case manifest.PersistentVolumeClaim:
		names = []string{object.Name}
	case manifest.StatefulSet:
		for _, template := range untyped.List(object.Unstructured().Object, "spec", "volumeClaimTemplates") {
			names = append(names, untyped.Text(template, "metadata", "name")+"-"+object.Name+"-")
		}
	}
	return names
}
