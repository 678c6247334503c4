package applier

import (
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"channeld.io/channeld/internal/base/untyped"
	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
)

// acceptRewrites gets past a field that cannot be changed and that admission
// rewrote when this very manifest was applied, such as the image of a Job. A new
// object would be rewritten again, so the field is sent as it now is.
func (a *attempt) acceptRewrites(ctx context.Context, refusal error) (bool, error) {
	causes := cluster.Causes(refusal)
	if len(causes) == 0 || a.Live.Marks().Hash != a.Object.Annotations[manifest.HashAnnotation] {
		return false, nil
	}
	current, err := a.get(ctx)
	if err != nil {
		return false, err
	}
	desired := a.manifest()
	ours := cluster.OwnedBy(current.GetManagedFields(), cluster.IsOurs)
	for _, cause := range causes {
		outsideLists, _, _ := strings.Cut(cause.Field, "[")
		names := strings.Split(outsideLists, ".")
		var path fieldpath.Path
		for _, name := range names {
			path = append(path, fieldpath.PathElement{FieldName: &name})
		}
		// Had anybody else changed the field, it would no longer be ours.
		value, found, _ := unstructured.NestedFieldNoCopy(current.Object, names...)
		if !found || !isImmutable(cause) || !ours.Has(path) && !cluster.OwnsBelow(ours, path) {
			return false, nil
		}
		declared, _, _ := unstructured.NestedFieldNoCopy(desired.Object, names...)
		if err := unstructured.SetNestedField(desired.Object, asStored(declared, value), names...); err != nil {
			return false, err
		}
	}
	body, err := desired.MarshalJSON()
	if err != nil {
		return false, err
	}
	a.body = body
	return true, nil
}

// asStored returns the declared fields, and no others, with the values that they
// have. To send defaults too would be to own them, and the next apply would remove them.
func asStored(declared, stored any) any {
	switch declared := declared.(type) {
	case map[string]any:
		fields, isMap := stored.(map[string]any)
		if !isMap {
			return stored
		}
		narrowed := map[string]any{}
		for key, value := range declared {
			if fields[key] != nil {
				narrowed[key] = asStored(value, fields[key])
			}
		}
		return narrowed
	case []any:
		items, _ := stored.([]any)
		narrowed := make([]any, len(declared))
		for i, item := range declared {
			at := slices.IndexFunc(items, func(other any) bool { return untyped.Name(other) == untyped.Name(item) })
			// Only items with names can be told to be the same ones.
			if at < 0 || untyped.Name(item) == "" {
				return stored
			}
			narrowed[i] = asStored(item, items[at])
		}
		return narrowed
	}
	return stored
}
