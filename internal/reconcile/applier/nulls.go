package applier

import (
	"context"
	"regexp"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/pkg/cluster"
)

// dropNulls removes the keys that have no value and whose path matches, as in
// spec.ports.name. It reports whether there were any.
func dropNulls(node any, path string, match func(path string) bool) (dropped bool) {
	switch node := node.(type) {
	case map[string]any:
		for name, value := range node {
			below := strings.TrimPrefix(path+"."+name, ".")
			if value == nil && match(below) {
				delete(node, name)
				dropped = true
			}
			dropped = dropNulls(value, below, match) || dropped
		}
	case []any:
		for _, item := range node {
			dropped = dropNulls(item, path, match) || dropped
		}
	}
	return dropped
}

var listIndex = regexp.MustCompile(`\[\d+\]`)

// withoutRefusedNulls is for a custom resource, whose schema may keep some nulls. A
// create would prune the others; an apply is refused for them, and so names them.
func (a *attempt) withoutRefusedNulls(ctx context.Context, apply func(context.Context) (metav1.Object, error)) (metav1.Object, error) {
	whole, err := apply(ctx)
	refused := sets.New[string]()
	for _, cause := range cluster.Causes(err) {
		if strings.Contains(cause.Message, "null") {
			refused.Insert(listIndex.ReplaceAllString(cause.Field, ""))
		}
	}
	if len(refused) > 0 && a.desired != nil && dropNulls(a.desired.Object, "", refused.Has) {
		return apply(ctx)
	}
	return whole, err
}
