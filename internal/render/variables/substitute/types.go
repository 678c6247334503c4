package substitute

import (
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/kubernetes/scheme"

	"channeld.io/channeld/internal/base/untyped"
)

// Path is the list of keys that leads to a field. It has Item for a step into a list.
type Path []string

// Item is the step into a list.
const Item = "[]"

// holdsText reports whether the field is text by the API's conventions, in any kind.
func (p Path) holdsText() bool {
	if len(p) < 2 {
		return false
	}
	isEnvValue := len(p) > 2 && slices.Equal(p[len(p)-3:], Path{"env", Item, "value"})
	parents := []string{"metadata", "labels", "annotations", "matchLabels", "nodeSelector", "args", "command"}
	return isEnvValue || slices.Contains(parents, p[len(p)-2])
}

// FieldType is the type of value that a field takes.
type FieldType int

// These are the types. A field that takes a number or a name, such as a port, is a Number.
const (
	Unknown FieldType = iota
	String
	Number
	Boolean
)

// BuiltInType returns the type of a field of one of Kubernetes' own kinds. builtIn is false
// for any other kind.
func BuiltInType(kind schema.GroupVersionKind, path Path) (fieldType FieldType, builtIn bool) {
	at, builtIn := scheme.Scheme.AllKnownTypes()[kind]
	if !builtIn {
		return Unknown, false
	}
	for _, step := range path {
		at = elementType(at, step)
		if at == nil {
			return Unknown, true
		}
		if at.Kind() == reflect.Pointer {
			at = at.Elem()
		}
	}
	switch at.Kind() {
	case reflect.Bool:
		return Boolean, true
	case reflect.Int32, reflect.Int64, reflect.Float64:
		return Number, true
	case reflect.Struct:
		if at == reflect.TypeFor[intstr.IntOrString]() {
			return Number, true
		} else if at != reflect.TypeFor[resource.Quantity]() {
			return Unknown, true
		}
		return String, true
	default:
		return String, true
	}
}

func elementType(parent reflect.Type, step string) reflect.Type {
	switch parent.Kind() {
	case reflect.Slice, reflect.Map:
		return parent.Elem()
	case reflect.Struct:
		for _, field := range reflect.VisibleFields(parent) {
			if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name == step {
				return field.Type
			}
		}
		return nil
	default:
		return nil
	}
}

// CustomType returns the type of a field by its kind's CustomResourceDefinition, which may be nil.
func CustomType(definition *unstructured.Unstructured, version string, path Path) FieldType {
	if definition == nil {
		return Unknown
	}
	var at map[string]any
	for _, served := range untyped.List(definition.Object, "spec", "versions") {
		if untyped.Name(served) == version {
			at = untyped.Map(served, "schema", "openAPIV3Schema")
		}
	}
	for _, step := range path {
		named := untyped.Map(at, "properties", step)
		switch {
		case step == Item:
			at = untyped.Map(at, "items")
		case named != nil:
			at = named
		default:
			at = untyped.Map(at, "additionalProperties")
		}
	}
	switch {
	case at["type"] == "integer" || at["type"] == "number" || at["x-kubernetes-int-or-string"] == true:
		return Number
	case at["type"] == "boolean":
		return Boolean
	case at["type"] == "string":
		return String
	}
	return Unknown
}
