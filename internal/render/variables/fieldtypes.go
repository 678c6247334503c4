package variables

import (
	"context"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"channeld.io/channeld/internal/render/secrets"
	"channeld.io/channeld/internal/render/variables/substitute"
	"channeld.io/channeld/pkg/manifest"
)

// CustomType returns the type of a field of a custom resource, by the kind's CustomResourceDefinition.
func (e *Environment) CustomType(
	ctx context.Context, kind schema.GroupVersionKind, path substitute.Path,
) (substitute.FieldType, error) {
	definition, err := e.types.definition(ctx, kind.GroupKind())
	if err != nil {
		return substitute.Unknown, secrets.Safe(err)
	}
	return substitute.CustomType(definition, kind.Version, path), nil
}

// fieldTypes finds the CustomResourceDefinitions that give the types of fields.
type fieldTypes struct {
	declared map[schema.GroupKind]*manifest.Object
	cluster  Cluster

	mu sync.Mutex
	// definitions has an entry for each kind that was needed, which is nil if the kind has no
	// definition. A definition is large, so it is decoded once and not for each field.
	definitions map[schema.GroupKind]*unstructured.Unstructured
}

func (t *fieldTypes) definition(ctx context.Context, kind schema.GroupKind) (*unstructured.Unstructured, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	definition, known := t.definitions[kind]
	switch {
	case known:
	case t.declared[kind] != nil:
		definition = t.declared[kind].Unstructured()
	case t.cluster != nil:
		var err error
		if definition, err = t.cluster.Definition(ctx, kind); err != nil {
			return nil, err
		}
	}
	t.definitions[kind] = definition
	return definition, nil
}

func (t *fieldTypes) wasNeeded(kind schema.GroupKind) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	_, needed := t.definitions[kind]
	return needed
}
