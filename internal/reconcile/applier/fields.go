package applier

import (
	"fmt"
	"slices"

	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/value"

	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
)

// isListKey reports whether the field is what identifies its item in a list.
func isListKey(field fieldpath.Path) bool {
	if len(field) < 2 || field[len(field)-2].Key == nil {
		return false
	}
	return slices.ContainsFunc(*field[len(field)-2].Key, func(key value.Field) bool { return key.Name == cluster.FieldName(field[len(field)-1]) })
}

// overlaps reports whether the field lies under the path or, being a list or a
// map that the server treats as one value, holds it.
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

// indexOfItem prefers an item that has all the keys to one that lacks some.
func indexOfItem(items []any, element fieldpath.PathElement) int {
	exact := slices.IndexFunc(items, func(item any) bool {
		fields, _ := item.(map[string]any)
		lacksKey := element.Key != nil && slices.ContainsFunc(*element.Key, func(key value.Field) bool { return fields[key.Name] == nil })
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
	// A key that the item lacks, such as a port's protocol, has its default.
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
