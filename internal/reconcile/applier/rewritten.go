package applier

import (
	"context"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"channeld.io/channeld/internal/base/untyped"
	"channeld.io/channeld/pkg/cluster"
)

// acceptRewrites is a remedy for an immutable field that admission rewrote when this same manifest was applied,
// such as the image of a Job. Admission would rewrite a new object too, so the apply sends the live value.
func (a *attempt) acceptRewrites(ctx context.Context, refusal error) (bool, error) {
	causes := cluster.Causes(refusal)
	if len(causes) == 0 || !a.body.unchanged {
		return false, nil
	}
	current, err := a.target.get(ctx)
	if err != nil {
		return false, err
	}
	desired := a.body.decoded()
	ours := cluster.OwnedBy(current.GetManagedFields(), cluster.IsOurs)
	for _, cause := range causes {
		outsideLists, _, _ := strings.Cut(cause.Field, "[")
		names := strings.Split(outsideLists, ".")
		var path fieldpath.Path
		for _, name := range names {
			path = append(path, fieldpath.PathElement{FieldName: &name})
		}
		// If anybody else had changed the field, channeld would no longer own it.
		value, found, _ := unstructured.NestedFieldNoCopy(current.Object, names...)
		if !found || !isImmutable(cause) || !ours.Has(path) && !cluster.OwnsBelow(ours, path) {
			return false, nil
		}
		declared, _, _ := unstructured.NestedFieldNoCopy(desired.Object, names...)
		if err := unstructured.SetNestedField(desired.Object, asStored(declared, value), names...); err != nil {
			return false, err
		}
	}
	a.body.rewritten, err = desired.MarshalJSON()
	return err == nil, err
}

// asStored returns the declared fields with their stored values. It leaves out the defaults: channeld would own the
// defaults if it sent them, and the next apply would then remove them.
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
		items := untyped.List(stored)
		narrowed := make([]any, len(declared))
		for i, item := range declared {
			at := indexOfName(items, untyped.Name(item))
			// Items can be paired only if they have names.
			if at < 0 || untyped.Name(item) == "" {
				return stored
			}
			narrowed[i] = asStored(item, items[at])
		}
		return narrowed
	}
	return stored
}
