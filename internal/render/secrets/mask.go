package secrets

import (
	"k8s.io/apimachinery/pkg/runtime/schema"

	"channeld.io/channeld/pkg/manifest"
)

// MarkObjects annotates each object with the fields in which it differs from the same object
// as rendered with placeholders. It replaces items of objects, and changes no object.
func MarkObjects(objects, fromPlaceholders []*manifest.Object) {
	for i, counterpart := range counterparts(objects, fromPlaceholders) {
		if paths := manifest.SensitivePaths(objects[i], counterpart); paths != "" {
			objects[i] = objects[i].Annotated(manifest.SensitiveAnnotation, paths)
		}
	}
}

// counterparts returns, for each object, the same object among others, or nil. A generator's
// name suffix follows the content, so objects whose names do not match are paired in order.
// A wrong pair is safe, because it only masks too much.
func counterparts(objects, others []*manifest.Object) []*manifest.Object {
	byID := map[manifest.ID]*manifest.Object{}
	for _, other := range others {
		byID[other.ID] = other
	}
	paired, taken := make([]*manifest.Object, len(objects)), map[*manifest.Object]bool{}
	for i, object := range objects {
		paired[i] = byID[object.ID]
		taken[paired[i]] = true
	}
	rest := map[schema.GroupKind][]*manifest.Object{}
	for _, other := range others {
		if !taken[other] {
			rest[other.GroupKind()] = append(rest[other.GroupKind()], other)
		}
	}
	for i, object := range objects {
		if left := rest[object.GroupKind()]; paired[i] == nil && len(left) > 0 {
			paired[i], rest[object.GroupKind()] = left[0], left[1:]
		}
	}
	return paired
}
