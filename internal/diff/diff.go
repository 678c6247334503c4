// Package diff shows a change to an object as a unified diff of its YAML.
package diff

import (
	"encoding/json"

	"github.com/aymanbagabas/go-udiff"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"channeld.io/channeld/internal/printable"
	"channeld.io/channeld/pkg/manifest"
)

// Unified returns the diff from before, which may be nil, to after, or "" if they
// differ only in what the server or channeld keeps for itself. Both are consumed.
// The values of a Secret are masked.
func Unified(id manifest.ID, before, after *unstructured.Unstructured) (string, error) {
	if id.GroupKind() == manifest.Secret {
		Mask(before, after)
	}
	was, err := render(before)
	if err != nil {
		return "", err
	}
	now, err := render(after)
	name := printable.Line(id.String())
	return udiff.Unified("live "+name, "declared "+name, was, now), err
}

// serverFields are those of metadata that the server keeps for itself.
var serverFields = []string{"managedFields", "resourceVersion", "uid", "generation", "creationTimestamp"}

func render(object *unstructured.Unstructured) (string, error) {
	if object == nil {
		return "", nil
	}
	delete(object.Object, "status")
	metadata, _ := object.Object["metadata"].(map[string]any)
	for _, field := range serverFields {
		delete(metadata, field)
	}
	annotations := manifest.Marks{}.Annotations(manifest.ID{})
	annotations[manifest.LastAppliedAnnotation] = ""
	for field, hidden := range map[string]map[string]string{"labels": manifest.Marks{}.Labels(), "annotations": annotations} {
		entries, _ := metadata[field].(map[string]any)
		for key := range hidden {
			delete(entries, key)
		}
		if len(entries) == 0 {
			delete(metadata, field)
		}
	}
	encoded, err := json.Marshal(object.Object)
	if err != nil {
		return "", err
	}
	text, err := yaml.JSONToYAML(manifest.EscapeControls(encoded))
	return string(text), err
}
