// Package diff shows a change to an object as a unified diff of its YAML.
package diff

import (
	"encoding/json"

	"github.com/aymanbagabas/go-udiff"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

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
	return udiff.Unified("live "+id.String(), "declared "+id.String(), was, now), err
}

func render(object *unstructured.Unstructured) (string, error) {
	if object == nil {
		return "", nil
	}
	delete(object.Object, "status")
	metadata, _ := object.Object["metadata"].(map[string]any)
	for _, field := range []string{"managedFields", "resourceVersion", "uid", "generation", "creationTimestamp"} {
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

// Mask replaces the values of two versions of a Secret, either of which may be
// nil, so that they differ where the values did. Annotations that the change
// does not touch are masked too: tools keep whole copies of the Secret in them.
func Mask(before, after *unstructured.Unstructured) {
	was, now := mapAt(before, "data"), mapAt(after, "data")
	for key, value := range was {
		if other, both := now[key]; both && other != value {
			was[key], now[key] = "*** (before)", "*** (after)"
		} else if was[key] = "***"; both {
			now[key] = "***"
		}
	}
	for key := range now {
		if _, both := was[key]; !both {
			now[key] = "***"
		}
	}
	was, now = mapAt(before, "metadata", "annotations"), mapAt(after, "metadata", "annotations")
	for key, value := range was {
		text, _ := value.(string)
		if other, both := now[key]; both && other == value {
			was[key], now[key] = "***", "***"
		} else if len(text) > 0 && text[0] == '{' {
			was[key] = "*** (before)"
		}
	}
}

func mapAt(object *unstructured.Unstructured, fields ...string) map[string]any {
	if object == nil {
		return nil
	}
	value, _, _ := unstructured.NestedFieldNoCopy(object.Object, fields...)
	entries, _ := value.(map[string]any)
	return entries
}
