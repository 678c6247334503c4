// Package untyped finds values in decoded JSON without copying them. A value that is missing or has another type
// counts as empty.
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

// Int returns the integer that some keys lead to, or 0. Kubernetes' JSON decoder stores integers as int64.
func Int(node any, keys ...string) int64 {
	number, _ := at(node, keys).(int64)
	return number
}

// Name returns the name of a list item. Most lists in Kubernetes identify their items by name.
func Name(item any) string { return Text(item, "name") }

func at(node any, keys []string) any {
	for _, key := range keys {
		fields, _ := node.(map[string]any)
		node = fields[key]
	}
	return node
}
