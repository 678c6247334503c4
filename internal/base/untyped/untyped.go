// Package untyped finds things in decoded JSON. It copies nothing, and takes what is
// missing or of another shape for empty.
package untyped

// Map returns the mapping that some keys lead to, or nil.
func Map(node any, keys ...string) map[string]any {
	fields, _ := at(node, keys).(map[string]any)
	return fields
}

// List returns the list that some keys lead to, or nil.
func List(node any, keys ...string) []any {
	items, _ := at(node, keys).([]any)
	return items
}

// Text returns the text that some keys lead to, or "".
func Text(node any, keys ...string) string {
	text, _ := at(node, keys).(string)
	return text
}

// Name returns the field by which most of Kubernetes' lists tell their items apart.
func Name(item any) string { return Text(item, "name") }

func at(node any, keys []string) any {
	for _, key := range keys {
		fields, _ := node.(map[string]any)
		node = fields[key]
	}
	return node
}
