package applier

import (
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"channeld.io/channeld/internal/base/untyped"
	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
)

// prepareEstimate runs the checks on an existing object that need neither a write nor a dry run.
func (a *attempt) prepareEstimate(ctx context.Context, current *unstructured.Unstructured) error {
	mayRecreate := a.Object.Annotations[manifest.RecreateAnnotation] == "true"
	if err := checkStoredVersions(a.Object, current); err != nil && !mayRecreate {
		return err
	}
	return errors.Join(a.decideReplicas(ctx), a.arrangeOwnership(ctx))
}

// estimate works out the result of an apply without the server.
func (a *attempt) estimate(before *unstructured.Unstructured) *unstructured.Unstructured {
	desired := a.body.decoded()
	if before == nil {
		return desired
	}
	after := before.DeepCopy()
	if a.CreateOnly {
		if value := a.Object.Annotations[manifest.PruneAnnotation]; value != "" {
			// This cannot fail, because metadata is a map.
			_ = unstructured.SetNestedField(after.Object, value, "metadata", "annotations", manifest.PruneAnnotation)
		}
		return after
	}
	a.yields.removeFrom(desired, before.GetManagedFields())
	after.SetManagedFields(withoutStickyDefaults(after.GetManagedFields(), a.lastApplied))
	drop(after, desired, func(entry metav1.ManagedFieldsEntry) bool {
		return cluster.IsOurs(entry) || a.takesOverFields() && isReplaced(entry)
	})
	overlay(after.Object, desired.Object)
	a.removal.applyTo(after)
	return after
}

// overlay merges desired into current. It pairs the items of a list by name, or else by position, so that the
// defaults of an item do not show as changes.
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
		items := untyped.List(current)
		for i, item := range desired {
			name := untyped.Name(item)
			if at := indexOfName(items, name); name != "" && at >= 0 {
				desired[i] = overlay(items[at], item)
			} else if name == "" && len(items) == len(desired) && contains(items[i], item) {
				desired[i] = items[i]
			}
		}
	}
	return desired
}

// contains reports whether merging desired into current would change nothing.
func contains(current, desired any) bool {
	merged := overlay(runtime.DeepCopyJSONValue(current), runtime.DeepCopyJSONValue(desired))
	return equality.Semantic.DeepEqual(current, merged)
}
