package plan

import (
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"channeld.io/channeld/internal/base/suggest"
	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
)

// checkServed fails the step of an object whose kind is not served, unless the source has the kind's CRD. In that case
// the apply waits for the CRD.
func checkServed(in *Input, s Step) Step {
	_, err := in.Catalog.Find(s.Object.GroupKind(), s.Object.Version)
	if err == nil || in.Desired.definitions[s.Object.GroupKind()] != nil {
		return s
	}
	return s.Blocked(BlockerOf(err), adviseOnKind(in.Catalog, s.Object.GroupKind(), err).Error())
}

func adviseOnKind(catalog *cluster.Catalog, kind schema.GroupKind, err error) error {
	if _, otherVersions := catalog.Find(kind, ""); otherVersions == nil || !errors.Is(err, cluster.ErrNotServed) {
		return err
	}
	var served []string
	for _, resource := range catalog.Stored() {
		if resource.Kind.Kind == kind.Kind {
			return fmt.Errorf("%w: did you mean apiVersion %s?", err, resource.GroupVersion())
		} else if resource.Group == kind.Group {
			served = append(served, resource.Kind.Kind)
		}
	}
	return fmt.Errorf("%w, and no manifest holds its CustomResourceDefinition%s", err, suggest.Near(kind.Kind, served))
}

// InEffect reports whether the server serves all versions that a CRD defines. It is true for any other manifest.
func InEffect(catalog *cluster.Catalog, object *manifest.Object) bool {
	return object.Defines == nil || !slices.ContainsFunc(object.Defines.Served, func(version string) bool {
		_, err := catalog.Find(object.Defines.GroupKind, version)
		return err != nil
	})
}
