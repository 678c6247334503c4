package manifest

import (
	"reflect"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"channeld.io/channeld/internal/base/untyped"
)

const (
	// AllFields is the SensitiveAnnotation of an object of which only the name may be shown.
	AllFields = "*"
	// maxSensitivePaths is the longest SensitiveAnnotation, in bytes. A longer list becomes AllFields.
	maxSensitivePaths = 4096
)

// Placeholder returns a different text of the same shape: a number stays a number, and base64 stays base64.
// Rendering once with the text and once with its placeholder shows which fields the text ends up in.
func Placeholder(text string) string {
	replaced := strings.Map(func(r rune) rune {
		switch {
		case r == '1':
			return '2'
		case unicode.IsDigit(r):
			return '1'
		case r == 'x' || r == 'X':
			return 'z'
		case unicode.IsLetter(r):
			return 'x'
		}
		return r
	}, text)
	if replaced == text {
		return text + "xxxx"
	}
	return replaced
}

// SensitivePaths returns the value of SensitiveAnnotation for an object. fromPlaceholders is the same object
// rendered from placeholders, or nil if that render has no such object. The result is "" if the two differ only in
// fields that are never shown anyway.
func SensitivePaths(object, fromPlaceholders *Object) string {
	switch {
	case fromPlaceholders == nil:
		return AllFields
	case object.Digest == fromPlaceholders.Digest:
		return ""
	}
	var paths []string
	a, b := object.Unstructured().Object, fromPlaceholders.Unstructured().Object
	for _, fields := range []map[string]any{a, b} {
		delete(untyped.Map(fields, "metadata"), "name")
		delete(untyped.Map(fields, "metadata"), "namespace")
		if object.GroupKind() == Secret {
			delete(fields, "data")
		}
	}
	differingPaths(a, b, "", &paths)
	slices.Sort(paths)
	list := strings.Join(slices.Compact(paths), ",")
	if len(list) > maxSensitivePaths || slices.Contains(paths, "") {
		return AllFields
	}
	return list
}

var (
	plainStep    = regexp.MustCompile(`^[\w-]+$`)
	quotableStep = regexp.MustCompile(`^[\w./:-]+$`)
)

// differingPaths adds the paths at which a and b differ. It uses only the keys and names that both sides have, so
// that no path contains a sensitive value.
func differingPaths(a, b any, path string, paths *[]string) {
	if reflect.DeepEqual(a, b) {
		return
	}
	was, now := children(a), children(b)
	if was == nil || now == nil {
		*paths = append(*paths, strings.TrimPrefix(path, "."))
		return
	}
	for step := range was {
		if _, inBoth := now[step]; !inBoth {
			*paths = append(*paths, strings.TrimPrefix(path, "."))
			return
		}
	}
	for step, child := range was {
		differingPaths(child, now[step], path+step, paths)
	}
}

// children returns the children of a node, each under the step of a Path that leads to it. It returns nil if some
// child cannot be named by such a step.
func children(node any) map[string]any {
	bySteps := map[string]any{}
	switch node := node.(type) {
	case map[string]any:
		for key, child := range node {
			switch {
			case plainStep.MatchString(key):
				bySteps["."+key] = child
			case quotableStep.MatchString(key):
				bySteps[`["`+key+`"]`] = child
			default:
				return nil
			}
		}
	case []any:
		for _, item := range node {
			name := untyped.Name(item)
			step := "[name=" + name + "]"
			if !quotableStep.MatchString(name) || bySteps[step] != nil {
				return nil
			}
			bySteps[step] = item
		}
	default:
		return nil
	}
	return bySteps
}

// EditSensitive replaces each value of an object that a SensitiveAnnotation lists with the result of edit. edit
// also gets the value of the same field in other, which is another version of the object, or nil.
func EditSensitive(object, other map[string]any, list string, edit func(value, otherValue any) any) {
	paths, err := ParsePaths(list)
	// AllFields does not parse as a path.
	if err != nil {
		paths = allButName(object)
	}
	editAlong(object, other, paths, edit)
}

func allButName(object map[string]any) []Path {
	paths := []Path{{{Field: "metadata"}, {Field: "labels"}}, {{Field: "metadata"}, {Field: "annotations"}}}
	for field := range object {
		if field != "apiVersion" && field != "kind" && field != "metadata" {
			paths = append(paths, Path{{Field: field}})
		}
	}
	return paths
}

// editAlong edits the values that the paths lead to from a node, and returns the edited node.
func editAlong(node, other any, paths []Path, edit func(value, otherValue any) any) any {
	if slices.ContainsFunc(paths, func(path Path) bool { return len(path) == 0 }) {
		return edit(node, other)
	}
	below := func(step Step) (rest []Path) {
		for _, path := range paths {
			if path[0] == step {
				rest = append(rest, path[1:])
			}
		}
		return rest
	}
	switch node := node.(type) {
	case map[string]any:
		otherFields := untyped.Map(other)
		for key, child := range node {
			if rest := below(Step{Field: key}); rest != nil {
				node[key] = editAlong(child, otherFields[key], rest, edit)
			}
		}
	case []any:
		otherItems := children(other)
		for i, item := range node {
			name := untyped.Name(item)
			if rest := below(Step{Key: "name", Value: name}); rest != nil {
				node[i] = editAlong(item, otherItems["[name="+name+"]"], rest, edit)
			}
		}
	}
	return node
}
