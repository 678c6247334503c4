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

// Step is one element of a Path.
type Step struct {
	// Field is the name of a field. It is empty for a step into a list.
	Field string
	// Key and Value select the list items in which the field Key has that Value. An empty Key selects all items.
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
				const advice = `use .field, ["field"], [key=value] or [*]`
				return nil, fmt.Errorf("cannot read %q in path %q: %s", rest, text, advice)
			}
			path = append(path, Step{Field: match[1] + match[2], Key: match[3], Value: strings.Trim(match[4], `"`)})
			rest = rest[len(match[0]):]
		}
		paths = append(paths, path)
	}
	return paths, nil
}
