package diff

import (
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/internal/base/untyped"
	"channeld.io/channeld/pkg/manifest"
)

const masked = "***"

// Conceal masks the sensitive values in two versions of an object. before may be nil. It masks the fields that are
// sensitive now, and the fields that were sensitive when before was applied.
func Conceal(declared *manifest.Object, before, after *unstructured.Unstructured) {
	paths := declared.Annotations[manifest.SensitiveAnnotation]
	if before != nil {
		paths = strings.Trim(paths+","+before.GetAnnotations()[manifest.SensitiveAnnotation], ",")
	}
	if paths != "" {
		maskPaths(before, after, paths)
	}
	if declared.Sensitive {
		Mask(before, after)
	}
}

func maskPaths(before, after *unstructured.Unstructured, paths string) {
	mask := func(side string) func(value, other any) any {
		return func(value, other any) any {
			if other != nil && !reflect.DeepEqual(value, other) {
				return masked + side
			}
			return masked
		}
	}
	var was map[string]any
	if before != nil {
		dropBookkeeping(before)
		dropBookkeeping(after)
		was = before.DeepCopy().Object
		manifest.EditSensitive(before.Object, after.Object, paths, mask(" (before)"))
	}
	var values []string
	manifest.EditSensitive(after.Object, was, paths, func(value, other any) any {
		if text, _ := value.(string); len(text) >= shortestSecret {
			values = append(values, text)
		}
		return mask(" (after)")(value, other)
	})
	// Another tool may have put the same value into a field of another name.
	if before != nil && len(values) > 0 {
		shown := sets.New[string]()
		editTexts(after.Object, func(text string) string {
			shown.Insert(text)
			return text
		})
		editTexts(before.Object, func(text string) string {
			holdsSecret := func(value string) bool { return strings.Contains(text, value) }
			if !shown.Has(text) && slices.ContainsFunc(values, holdsSecret) {
				return masked
			}
			return text
		})
	}
}

// shortestSecret keeps values such as "true" from masking every field that has them.
const shortestSecret = 6

func editTexts(node any, edit func(string) string) any {
	switch node := node.(type) {
	case string:
		return edit(node)
	case map[string]any:
		for key, child := range node {
			node[key] = editTexts(child, edit)
		}
	case []any:
		for i, item := range node {
			node[i] = editTexts(item, edit)
		}
	}
	return node
}

// Mask replaces the values in two versions of a Secret, so that the masks differ where the values differed. before
// may be nil. Annotations are masked too, because some tools keep a whole copy of the Secret in an annotation.
func Mask(before, after *unstructured.Unstructured) {
	maskMisplaced(before)
	maskMisplaced(after)
	for _, field := range dataFields {
		maskValues(mapAt(before, field), mapAt(after, field), "")
	}
	maskValues(mapAt(before, "metadata", "annotations"), mapAt(after, "metadata", "annotations"), "channeld.io/")
}

// maskValues masks the values of both maps. If shown is not empty, keys with that prefix keep their values.
func maskValues(was, now map[string]any, shown string) {
	changed := map[string]bool{}
	for key, value := range was {
		other, both := now[key]
		changed[key] = both && !reflect.DeepEqual(value, other)
	}
	for side, values := range map[string]map[string]any{" (before)": was, " (after)": now} {
		for key := range values {
			switch {
			case shown != "" && strings.HasPrefix(key, shown):
			case changed[key]:
				values[key] = masked + side
			default:
				values[key] = masked
			}
		}
	}
}

var (
	dataFields     = []string{"data", "stringData"}
	metadataFields = append([]string{
		"name", "namespace", "generateName", "labels", "annotations",
		"finalizers", "ownerReferences"}, serverFields...)
)

// maskMisplaced masks the fields that a Secret should not have. Such a field is most likely stringData, misspelt or
// wrongly indented.
func maskMisplaced(secret *unstructured.Unstructured) {
	if secret == nil {
		return
	}
	for name, value := range secret.Object {
		var belongs bool
		switch value.(type) {
		case string:
			belongs = name == "apiVersion" || name == "kind" || name == "type"
		case bool:
			belongs = name == "immutable"
		case map[string]any:
			belongs = name == "metadata" || slices.Contains(dataFields, name)
		}
		if !belongs {
			secret.Object[name] = masked
		}
	}
	metadata := mapAt(secret, "metadata")
	for name := range metadata {
		if !slices.Contains(metadataFields, name) {
			metadata[name] = masked
		}
	}
}

func mapAt(object *unstructured.Unstructured, fields ...string) map[string]any {
	if object == nil {
		return nil
	}
	return untyped.Map(object.Object, fields...)
}
