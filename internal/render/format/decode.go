package format

import (
	"errors"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"channeld.io/channeld/internal/base/suggest"
	"channeld.io/channeld/pkg/manifest"
)

// typeProblem matches the part of the decoder's message that names Go types and quotes the value.
// The value is not shown, because it may be a URL with credentials.
var typeProblem = regexp.MustCompile(`(?s)cannot unmarshal .*`)

// decodeStrictly fills target from node. It reports every unknown key and every value of the wrong type.
func decodeStrictly[T any](file string, node *yaml.Node, target *T) error {
	err := node.Decode(target)
	typeErr, mistyped := errors.AsType[*yaml.TypeError](err)
	if err != nil && !mistyped {
		return manifest.Position{File: file, Line: node.Line}.Errorf("%w", err)
	}
	errs := unknownKeys(file, node, reflect.TypeFor[T]())
	if mistyped {
		for _, problem := range typeErr.Errors {
			problem = typeProblem.ReplaceAllString(strings.TrimPrefix(problem, "line "), "this value has the wrong type")
			errs = append(errs, errors.New(file+":"+problem))
		}
	}
	return errors.Join(errs...)
}

func unknownKeys(file string, node *yaml.Node, shape reflect.Type) []error {
	var errs []error
	switch {
	case shape == reflect.TypeFor[yaml.Node]():
	case node.Kind == yaml.AliasNode:
		return unknownKeys(file, node.Alias, shape)
	case shape.Kind() == reflect.Pointer:
		return unknownKeys(file, node, shape.Elem())
	case shape.Kind() == reflect.Slice && node.Kind == yaml.SequenceNode:
		for _, item := range node.Content {
			errs = append(errs, unknownKeys(file, item, shape.Elem())...)
		}
	case shape.Kind() == reflect.Struct && node.Kind == yaml.MappingNode:
		var known []string
		for field := range shape.Fields() {
			key, _, _ := strings.Cut(field.Tag.Get("yaml"), ",")
			known = append(known, key)
		}
		for pair := range slices.Chunk(node.Content, 2) {
			key, value := pair[0], pair[1]
			if i := slices.Index(known, key.Value); i >= 0 {
				errs = append(errs, unknownKeys(file, value, shape.Field(i).Type)...)
			} else if key.Tag == "!!merge" {
				errs = append(errs, unknownKeys(file, value, shape)...)
			} else {
				at := manifest.Position{File: file, Line: key.Line}
				errs = append(errs, at.Errorf("unknown key %q%s", key.Value, suggest.Near(key.Value, known)))
			}
		}
	}
	return errs
}
