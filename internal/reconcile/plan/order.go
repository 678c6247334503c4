package plan

import (
	"slices"

	"channeld.io/channeld/pkg/manifest"
)

// StageCount is the number of stages in which objects are applied.
const StageCount = 1 + int(manifest.StageCount)

// StageOf returns the stage in which an object is applied. The CRDs whose kinds the channel uses come first, in a
// stage of their own, because the server establishes CRDs one by one.
func (d *Desired) StageOf(object *Object) int {
	if object.Defines != nil && d.Scope[object.Defines.GroupKind] != nil {
		return 0
	}
	return 1 + int(object.Stage())
}

// Prerequisites returns the declared objects of earlier stages that an object cannot do without: its Namespace,
// its CRD, and the objects that it names.
func (d *Desired) Prerequisites(object *Object) []*Object {
	named := []*Object{
		d.Objects[manifest.NewID(manifest.Namespace, "", object.Namespace)],
		d.definitions[object.GroupKind()],
	}
	for _, reference := range object.References {
		named = append(named, d.Objects[reference.Target(object.Namespace)])
	}
	return slices.DeleteFunc(named, func(other *Object) bool {
		return other == nil || d.StageOf(other) >= d.StageOf(object)
	})
}
