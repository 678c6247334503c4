package manifest

import (
	"fmt"
	"regexp"
	"strings"
)

// Path leads to fields of an object. It is written as in
//
//	spec.replicas
//	metadata.annotations["example.com/key"]
//	spec.template.spec.containers[name=app].image
//	webhooks[*].clientConfig.caBundle
type Path []Step

// Step is one move along a Path: into the field Field, or, if that is empty,
// into the list items whose Key has the value Value (every item if Key is empty).
type Step struct {
	Field      string
	Key, Value string
}

var stepSyntax = regexp.MustCompile(`^(?:\.([\w$@/-]+)|\.?\["([^"]+)"\]|\[(\w+)=([^\]]+)\]|\[\*\])`)

// ParsePaths reads paths that are separated by commas or line breaks.
func ParsePaths(list string) ([]Path, error) {
	var paths []Path
	for _, text := range SplitList(list) {
		var path Path
		for rest := "." + strings.TrimPrefix(text, "."); rest != ""; {
			match := stepSyntax.FindStringSubmatch(rest)
			if match == nil {
				return nil, fmt.Errorf(`cannot read %q in path %q: use .field, ["field"], [key=value] or [*]`, rest, text)
			}
			path = append(path, Step{Field: match[1] + match[2], Key: match[3], Value: strings.Trim(match[4], `"`)})
			rest = rest[len(match[0]):]
		}
		paths = append(paths, path)
	}
	return paths, nil
}
