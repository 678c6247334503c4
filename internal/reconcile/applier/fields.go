package applier

import (
	"fmt"
	"slices"

	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/value"

	"channeld.io/channeld/internal/base/untyped"
	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
)

// lastName returns the name of the last step of a path, or "" if that step is a list item.
func lastName(field fieldpath.Path) string { return cluster.FieldName(field[len(field)-1]) }

// indexOfName returns the position of the list item that has a name, or -1.
func indexOfName(items []any, name string) int {
	return slices.IndexFunc(items, func(item any) bool { return untyped.Name(item) == name })
}

// isListKey reports whether the field identifies its item in a list, as the name of a container does.
func isListKey(field fieldpath.Path) bool {
	if len(field) < 2 || field[len(field)-2].Key == nil {
		return false
	}
	keys := *field[len(field)-2].Key
	return slices.ContainsFunc(keys, func(key value.Field) bool { return key.Name == lastName(field) })
}

// overlaps reports whether the field is at or below the path, or contains the path. A field contains a path if it
// is a list or a map that the server treats as one value.
func overlaps(path manifest.Path, field fieldpath.Path) bool {
	for i := range min(len(path), len(field)) {
		step, element := path[i], field[i]
		if step.Field != cluster.FieldName(element) {
			return false
		}
		if step.Key != "" && (element.Key == nil || !slices.ContainsFunc(*element.Key, func(key value.Field) bool {
			return key.Name == step.Key && fmt.Sprint(key.Value.Unstructured()) == step.Value
		})) {
			return false
		}
	}
	return true
}

// remove takes a field out of decoded JSON, and returns what is left of node.
func remove(node any, field fieldpath.Path) any {
	switch node := node.(type) {
	case map[string]any:
		name := cluster.FieldName(field[0])
		child, present := node[name]
		if len(field) == 1 {
			delete(node, name)
		} else if present {
			node[name] = remove(child, field[1:])
		}
	case []any:
		at := indexOfItem(node, field[0])
		if at >= 0 && len(field) == 1 {
			return slices.Delete(node, at, at+1)
		} else if at >= 0 {
			node[at] = remove(node[at], field[1:])
		}
	}
	return node
}

// indexOfItem returns the position of the item that a path element selects, or -1. An item that has all the keys of
// the element comes before an item that lacks some.
func indexOfItem(items []any, element fieldpath.PathElement) int {
	exact := slices.IndexFunc(items, func(item any) bool {
		isMissing := func(key value.Field) bool { return untyped.Map(item)[key.Name] == nil }
		lacksKey := element.Key != nil && slices.ContainsFunc(*element.Key, isMissing)
		return !lacksKey && isItem(item, element)
	})
	if exact >= 0 {
		return exact
	}
	return slices.IndexFunc(items, func(item any) bool { return isItem(item, element) })
}

func isItem(item any, element fieldpath.PathElement) bool {
	if element.Value != nil {
		return value.Equals(*element.Value, value.NewValueInterface(item))
	}
	fields, isMap := item.(map[string]any)
	// If the item lacks a key, such as the protocol of a port, the server has filled in a default.
	return isMap && element.Key != nil && !slices.ContainsFunc(*element.Key, func(key value.Field) bool {
		return fields[key.Name] != nil && !value.Equals(key.Value, value.NewValueInterface(fields[key.Name]))
	})
}

// has reports whether decoded JSON has a field.
func has(node any, field fieldpath.Path) bool { return valueAt(node, field) != nil }

// valueAt returns nil if decoded JSON lacks the field.
func valueAt(node any, field fieldpath.Path) any {
	for _, element := range field {
		node = child(node, element)
	}
	return node
}

func child(node any, element fieldpath.PathElement) any {
	switch parent := node.(type) {
	case map[string]any:
		return parent[cluster.FieldName(element)]
	case []any:
		if at := indexOfItem(parent, element); at >= 0 {
			return parent[at]
		}
	}
	return nil
}

func removeAll(object map[string]any, fields *fieldpath.Set) {
	for field := range fields.All() {
		if !isListKey(field) {
			remove(object, field)
		}
	}
}
