// Package nulls removes keys that have no value from a decoded manifest.
//
// kubectl's client-side apply drops such keys, so manifests are full of them: `creationTimestamp: null` is
// the best known. Server-side apply refuses a null if the schema lacks the field or does not allow nulls there.
package nulls

import (
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/pkg/cluster"
)

// DropAll removes every key that has no value.
func DropAll(object map[string]any) {
	drop(object, "", func(string) bool { return true })
}

// DropRefused removes the keys that have no value and that the server's refusal names. Other nulls stay,
// because a custom resource may give them a meaning.
//
// DropRefused reports whether it has removed a key, in which case the caller should send the object again.
// That can take several rounds, because the server names only one unknown field of each map.
func DropRefused(object map[string]any, refusal error) bool {
	refused := refusedPaths(refusal)
	return len(refused) > 0 && drop(object, "", func(path string) bool { return refused.Has(withoutItems(path)) })
}

var (
	// unknownToApply finds the path in a refusal of server-side apply.
	unknownToApply = regexp.MustCompile(`(?m)(?:^|\): )\s*\.(.+): field not declared in schema$`)
	// unknownToCreate finds the path in a refusal of a create with strict field validation.
	unknownToCreate = regexp.MustCompile(`unknown field "([^"]+)"`)
	// listItem matches the step to an item of a list: [0] or [name="app"].
	listItem = regexp.MustCompile(`\[(?:[^\]"]|"(?:\\.|[^"\\])*")*\]`)
)

// refusedPaths returns the fields that a refusal calls unknown or wrongly null, in the form spec.ports.name.
func refusedPaths(refusal error) sets.Set[string] {
	if refusal == nil {
		return nil
	}
	paths := sets.New[string]()
	for _, cause := range cluster.Causes(refusal) {
		if strings.Contains(cause.Message, "null") {
			paths.Insert(withoutItems(cause.Field))
		}
	}
	for _, unknown := range []*regexp.Regexp{unknownToApply, unknownToCreate} {
		for _, match := range unknown.FindAllStringSubmatch(refusal.Error(), -1) {
			paths.Insert(withoutItems(match[1]))
		}
	}
	return paths
}

// withoutItems gives all the items of a list the same path, because they share one schema.
func withoutItems(path string) string { return listItem.ReplaceAllString(path, "") }

// drop removes the keys that have no value and whose path matches. It reports whether there were any.
func drop(node any, path string, match func(path string) bool) (dropped bool) {
	switch node := node.(type) {
	case map[string]any:
		for name, value := range node {
			below := strings.TrimPrefix(path+"."+name, ".")
			if value == nil && match(below) {
				delete(node, name)
				dropped = true
			}
			dropped = drop(value, below, match) || dropped
		}
	case []any:
		for _, item := range node {
			dropped = drop(item, path, match) || dropped
		}
	}
	return dropped
}
