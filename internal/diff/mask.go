package diff

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Mask replaces the values of two versions of a Secret, the first of which may
// be nil, so that they differ where the values did. Annotations that the change
// does not touch are masked too: tools keep whole copies of the Secret in them.
func Mask(before, after *unstructured.Unstructured) {
	maskMisplaced(after)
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

// maskMisplaced hides what a Secret has no field for, which is most likely
// stringData misspelt or wrongly indented.
func maskMisplaced(secret *unstructured.Unstructured) {
	metadata := mapAt(secret, "metadata")
	for name, value := range secret.Object {
		_, isText := value.(string)
		if !slices.Contains([]string{"apiVersion", "kind", "metadata", "data", "immutable"}, name) && (name != "type" || !isText) {
			secret.Object[name] = "***"
		}
	}
	for name := range metadata {
		if !slices.Contains(metadataFields, name) {
			metadata[name] = "***"
		}
	}
}

var metadataFields = append([]string{"name", "namespace", "generateName", "labels", "annotations", "finalizers", "ownerReferences"}, serverFields...)

func mapAt(object *unstructured.Unstructured, fields ...string) map[string]any {
	if object == nil {
		return nil
	}
	value, _, _ := unstructured.NestedFieldNoCopy(object.Object, fields...)
	entries, _ := value.(map[string]any)
	return entries
}
