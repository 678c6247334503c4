package diff

import (
	"maps"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Fields names, two levels deep, the fields in which Unified would show a difference. It modifies both objects.
func Fields(before, after *unstructured.Unstructured) []string {
	dropBookkeeping(before)
	dropBookkeeping(after)
	var changed []string
	for _, top := range differingKeys(before.Object, after.Object) {
		was, now := mapAt(before, top), mapAt(after, top)
		if was == nil && now == nil {
			changed = append(changed, top)
		}
		for _, key := range differingKeys(was, now) {
			changed = append(changed, top+"."+key)
		}
	}
	return changed
}

func differingKeys(a, b map[string]any) []string {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(keys)
	return slices.DeleteFunc(slices.Compact(keys), func(key string) bool { return reflect.DeepEqual(a[key], b[key]) })
}
