package channel

import (
	"context"
	"fmt"
	"maps"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/internal/render/variables/substitute"
	"channeld.io/channeld/pkg/manifest"
)

type variable struct {
	value          string
	set, sensitive bool
}

// environment is what one load knows of variables, and of the types of custom fields.
// Both may come from objects that the source itself declares. A load takes those from
// the last one, and is repeated if it finds others.
type environment struct {
	once   sync.Once
	values map[string]variable
	err    error
	// incomplete is set if a Secret that may have more values has been skipped.
	incomplete bool

	assumed declared
	mu      sync.Mutex
	// kinds are those whose definitions were needed.
	kinds sets.Set[schema.GroupKind]
	// schemas spares decoding a large definition for each field.
	schemas map[schema.GroupKind]*unstructured.Unstructured
}

// declared holds those objects.
type declared struct {
	sources     map[manifest.ID]*manifest.Object
	definitions map[schema.GroupKind]*manifest.Object
}

func (d declared) equal(other declared) bool {
	same := func(a, b *manifest.Object) bool { return a.Digest == b.Digest }
	return maps.EqualFunc(d.sources, other.sources, same) && maps.EqualFunc(d.definitions, other.definitions, same)
}

func (l *loader) lookUp(ctx context.Context, name string) (variable, error) {
	if value, given := l.Variables.Values[name]; given {
		return variable{value: value, set: true}, nil
	}
	e := &l.environment
	e.once.Do(func() {
		e.values = map[string]variable{}
		for _, source := range l.Variables.From {
			if err := l.readVariables(ctx, source, e.values); err != nil {
				e.err = insensitive{fmt.Errorf("variables come from %s: %w", source, err)}
				return
			}
		}
	})
	if found := e.values[name]; !found.set && e.incomplete {
		return variable{unknownValue, true, true}, e.err
	}
	return e.values[name], e.err
}

// variable is a substitute.Lookup.
func (r *render) variable(name string) (value string, set bool, err error) {
	found, err := r.lookUp(r.ctx, name)
	r.note(func() {
		r.sensitive = r.sensitive || found.sensitive
		r.transient = r.transient || err != nil
		r.inputs.conditions["$"+name] = func(ctx context.Context, l *loader) bool {
			now, err := l.lookUp(ctx, name)
			return err == nil && now == found
		}
	})
	if found.sensitive && r.placeholders {
		return manifest.Placeholder(found.value), true, err
	}
	return found.value, found.set, err
}

func (r *render) fieldType(kind schema.GroupVersionKind, path substitute.Path) (substitute.FieldType, error) {
	fieldType, builtIn := substitute.BuiltInType(kind, path)
	if builtIn {
		return fieldType, nil
	}
	fieldType, err := r.customType(r.ctx, kind, path)
	r.note(func() {
		r.transient = r.transient || err != nil
		r.inputs.conditions[fmt.Sprint(kind, path)] = func(ctx context.Context, l *loader) bool {
			now, err := l.customType(ctx, kind, path)
			return err == nil && now == fieldType
		}
	})
	return fieldType, err
}

func (l *loader) customType(ctx context.Context, kind schema.GroupVersionKind, path substitute.Path) (substitute.FieldType, error) {
	e := &l.environment
	e.mu.Lock()
	defer e.mu.Unlock()
	if !e.kinds.Has(kind.GroupKind()) {
		var definition *unstructured.Unstructured
		var err error
		if own := e.assumed.definitions[kind.GroupKind()]; own != nil {
			definition = own.Unstructured()
		} else if l.Cluster != nil {
			definition, err = l.Cluster.Definition(ctx, kind.GroupKind())
		}
		if err != nil {
			return substitute.Unknown, insensitive{err}
		}
		e.kinds.Insert(kind.GroupKind())
		e.schemas[kind.GroupKind()] = definition
	}
	return substitute.CustomType(e.schemas[kind.GroupKind()], kind.Version, path), nil
}

// findDeclared returns those of a load's objects that it has needed for its variables.
func (l *loader) findDeclared(ctx context.Context) declared {
	found := declared{map[manifest.ID]*manifest.Object{}, map[schema.GroupKind]*manifest.Object{}}
	l.environment.mu.Lock()
	defer l.environment.mu.Unlock()
	for _, object := range l.candidates {
		if object.Defines != nil && l.environment.kinds.Has(object.Defines.GroupKind) {
			found.definitions[object.Defines.GroupKind] = object
		}
		for _, source := range l.Variables.From {
			if source.Object.GroupKind() != object.GroupKind() || source.Object.Name != object.Name {
				continue
			}
			namespace := object.Namespace
			if namespace == "" {
				namespace, _ = l.defaultNamespace(ctx) // if that is unknown, the cluster's copy serves
			}
			if namespace == source.Object.Namespace {
				found.sources[source.Object] = object
			}
		}
	}
	return found
}

// noteCandidates keeps the objects that findDeclared may look for. They count even
// in an addon that is broken, which may be only for lack of them.
func (l *loader) noteCandidates(objects []*manifest.Object) {
	if l.Variables == nil {
		return
	}
	for _, object := range objects {
		kind := object.GroupKind()
		if object.Skip == "" && (kind == manifest.ConfigMap || kind == manifest.Secret || kind == manifest.CRD) {
			l.candidates = append(l.candidates, object)
		}
	}
}
