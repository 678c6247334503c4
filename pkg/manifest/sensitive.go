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
	// maxSensitivePaths bounds that annotation, in bytes.
	maxSensitivePaths = 4096
)

// Placeholder returns another text of the same shape: a number stays a number, and
// base64 stays base64. What is rendered from it differs wherever the text ends up.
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

// SensitivePaths returns the value of SensitiveAnnotation for an object, given the
// same one as rendered from placeholders, or nil if there is none. It is "" if only
// fields differ that are never shown anyway.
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

// differingPaths uses only keys and names that both sides have, so no path holds a value.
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

// children returns what a node holds by the step of a Path that leads there, or nil
// if not all of it can be told apart so.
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

// EditSensitive replaces the values of an object that a SensitiveAnnotation lists. edit is
// also given the same field of another version of the object, or nil.
func EditSensitive(object, other map[string]any, list string, edit func(value, otherValue any) any) {
	paths, err := ParsePaths(list)
	if err != nil { // AllFields is no path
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

// editAlong returns what becomes of a node, from which the paths go on.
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
		otherFields, _ := other.(map[string]any)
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
