package applier

import (
	"context"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"channeld.io/channeld/internal/base/untyped"
	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
)

// prepareEstimate finds out for an existing object what can be, with no write and no dry run.
func (a *attempt) prepareEstimate(ctx context.Context, current *unstructured.Unstructured) error {
	if err := checkStoredVersions(a.Object, current); err != nil && a.Object.Annotations[manifest.RecreateAnnotation] != "true" {
		return err
	}
	return errors.Join(a.decideReplicas(ctx), a.arrangeOwnership(ctx))
}

// estimate works out the result of an apply without the server.
func (a *attempt) estimate(before *unstructured.Unstructured) *unstructured.Unstructured {
	desired := a.manifest()
	if before == nil {
		return desired
	}
	after := before.DeepCopy()
	if a.CreateOnly {
		if value := a.Object.Annotations[manifest.PruneAnnotation]; value != "" {
			_ = unstructured.SetNestedField(after.Object, value, "metadata", "annotations", manifest.PruneAnnotation) // metadata is a map
		}
		return after
	}
	a.yield(desired, before.GetManagedFields())
	after.SetManagedFields(withoutStickyDefaults(after.GetManagedFields(), a.lastApplied))
	drop(after, desired, func(entry metav1.ManagedFieldsEntry) bool {
		return cluster.IsOurs(entry) || a.foldsAppliers() && isReplaced(entry)
	})
	overlay(after.Object, desired.Object)
	a.removeDropped(after)
	return after
}

// overlay lays desired over current. The items of a list are paired by name, or
// else by place, so that their defaults do not show as changes.
func overlay(current, desired any) any {
	switch desired := desired.(type) {
	case nil:
		return current
	case map[string]any:
		if fields, ok := current.(map[string]any); ok {
			for key, value := range desired {
				if merged := overlay(fields[key], value); merged != nil {
					fields[key] = merged
				}
			}
			return fields
		}
	case []any:
		items, _ := current.([]any)
		for i, item := range desired {
			name := untyped.Name(item)
			if at := slices.IndexFunc(items, func(other any) bool { return name != "" && untyped.Name(other) == name }); at >= 0 {
				desired[i] = overlay(items[at], item)
			} else if name == "" && len(items) == len(desired) && holds(items[i], item) {
				desired[i] = items[i]
			}
		}
	}
	return desired
}

// holds reports whether laying desired over current would change nothing.
func holds(current, desired any) bool {
	return equality.Semantic.DeepEqual(current, overlay(runtime.DeepCopyJSONValue(current), runtime.DeepCopyJSONValue(desired)))
}
