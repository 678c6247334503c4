// Package diff shows a change to an object as a unified diff of its YAML.
package diff

import (
	"encoding/json"

	"github.com/aymanbagabas/go-udiff"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"channeld.io/channeld/internal/base/printable"
	"channeld.io/channeld/pkg/manifest"
)

// Unified returns the diff from before, which may be nil, to after. It masks sensitive values. The diff is "" if
// the objects differ only in fields that the server or channeld maintains. Unified modifies both objects.
func Unified(declared *manifest.Object, before, after *unstructured.Unstructured) (string, error) {
	return unified(declared, before, after, "live ", "declared ")
}

// Between is like Unified, for two manifests of an object. base may be nil.
func Between(base, declared *manifest.Object) (string, error) {
	var before *unstructured.Unstructured
	if base != nil {
		before = base.Unstructured()
	}
	return unified(declared, before, declared.Unstructured(), "base ", "declared ")
}

// Disregard copies the sensitive values of the live object (before) into after. Use it when the declared values are
// not known, so that they do not show as changes.
func Disregard(declared *manifest.Object, before, after *unstructured.Unstructured) {
	if before == nil {
		return
	}
	paths := declared.Annotations[manifest.SensitiveAnnotation]
	manifest.EditSensitive(after.Object, before.DeepCopy().Object, paths, func(value, live any) any {
		if live == nil {
			return value
		}
		return live
	})
}

func unified(declared *manifest.Object, before, after *unstructured.Unstructured, from, to string) (string, error) {
	Conceal(declared, before, after)
	was, err := render(before)
	if err != nil {
		return "", err
	}
	now, err := render(after)
	name := printable.Line(declared.String())
	return udiff.Unified(from+name, to+name, was, now), err
}

// serverFields are the metadata fields that the API server maintains.
var serverFields = []string{"managedFields", "resourceVersion", "uid", "generation", "creationTimestamp"}

func render(object *unstructured.Unstructured) (string, error) {
	if object == nil {
		return "", nil
	}
	dropBookkeeping(object)
	encoded, err := json.Marshal(object.Object)
	if err != nil {
		return "", err
	}
	text, err := yaml.JSONToYAML(manifest.EscapeControls(encoded))
	return string(text), err
}

// dropBookkeeping removes the fields that the server, channeld and kubectl maintain.
func dropBookkeeping(object *unstructured.Unstructured) {
	delete(object.Object, "status")
	metadata := mapAt(object, "metadata")
	for _, field := range serverFields {
		delete(metadata, field)
	}
	delete(mapAt(object, "metadata", "annotations"), manifest.LastAppliedAnnotation)
	for field, keys := range map[string][]string{"labels": manifest.MarkLabels, "annotations": manifest.MarkAnnotations} {
		entries := mapAt(object, "metadata", field)
		for _, key := range keys {
			delete(entries, key)
		}
		if len(entries) == 0 {
			delete(metadata, field)
		}
	}
}
