package applier

import (
	"bytes"
	"context"
	"encoding/json"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
)

// applyYielding applies the object without the fields that others may keep.
// Where there can be such fields it first applies without force: a conflict is
// how it learns, with no race, that somebody has taken one.
func (a *attempt) applyYielding(ctx context.Context) (whole metav1.Object, err error) {
	if a.body != nil {
		return a.send(ctx, a.body, true)
	}
	body, err := a.manifestJSON()
	if err != nil {
		return nil, err
	}
	if !a.mayYield(body) {
		return a.send(ctx, body, true)
	}
	if a.replicasRule != toAutoscaler { // a count with no owner makes no conflict
		whole, err = a.send(ctx, body, false)
		if !apierrors.IsConflict(err) {
			return whole, err
		}
	}
	err = retry.RetryOnConflict(retry.DefaultRetry, func() error {
		current, err := a.client.GetMetadata(ctx, a.Resource, a.Object.ID)
		if err != nil {
			return err
		}
		desired := a.manifest()
		if current != nil {
			a.yield(desired, current.GetManagedFields())
			desired.SetResourceVersion(current.GetResourceVersion())
		}
		yielded, err := json.Marshal(desired.Object)
		if err != nil {
			return err
		}
		whole, err = a.send(ctx, yielded, true)
		return err
	})
	return whole, err
}

// mayYield errs towards true, which costs a request when there is drift.
func (a *attempt) mayYield(body []byte) bool {
	return a.Object.Annotations[manifest.IgnoreFieldsAnnotation] != "" ||
		a.Object.GroupKind() == manifest.Secret && bytes.Contains(body, []byte(`:""`)) ||
		slices.ContainsFunc([]string{`"replicas":`, `"caBundle":`, `"aggregationRule":`}, func(key string) bool { return bytes.Contains(body, []byte(key)) })
}

// yield removes from desired the fields that their other owners may keep.
func (a *attempt) yield(desired *unstructured.Unstructured, entries []metav1.ManagedFieldsEntry) {
	if a.replicasRule == toAutoscaler {
		remove(desired.Object, replicas)
	}
	ours := cluster.OwnedBy(entries, cluster.IsOurs)
	for _, entry := range entries {
		if entry.Manager == cluster.FieldManager || entry.Subresource == "status" {
			continue
		}
		theirs := cluster.FieldsOf(entry)
		for field := range theirs.Leaves().All() {
			if isMark(field) || isListKey(field) || cluster.OwnsBelow(ours, field) {
				continue
			}
			if a.isIgnored(field) || isController(entry.Manager) && a.belongsToControllers(desired, field, theirs) {
				remove(desired.Object, field)
			}
		}
	}
}

func (a *attempt) isIgnored(field fieldpath.Path) bool {
	ignored, _ := manifest.ParsePaths(a.Object.Annotations[manifest.IgnoreFieldsAnnotation]) // checked by the parser
	return slices.ContainsFunc(ignored, func(path manifest.Path) bool { return overlaps(path, field) })
}

var (
	replicas = fieldpath.MakePathOrDie("spec", "replicas")
	selector = fieldpath.MakePathOrDie("spec", "selector")
)

// belongsToControllers reports whether a field is one that a manifest only seeds.
// theirs is all that its owner has.
func (a *attempt) belongsToControllers(desired *unstructured.Unstructured, field fieldpath.Path, theirs *fieldpath.Set) bool {
	name, kind := cluster.FieldName(field[len(field)-1]), a.Object.GroupKind()
	switch {
	case field.Equals(replicas):
		return a.replicasRule != toManifest && !theirs.Has(selector) // whoever set the selector made the object, and is no autoscaler
	case kind == manifest.Secret && len(field) == 2 && cluster.FieldName(field[0]) == "data":
		value, found, _ := unstructured.NestedString(desired.Object, "data", name)
		return found && value == ""
	case kind == manifest.ClusterRole && len(field) == 1 && name == "rules":
		return desired.Object["aggregationRule"] != nil
	}
	return name == "caBundle" && cluster.FieldName(field[0]) != "data" && !a.changedBundles.include(desired.Object, field)
}

func isController(manager string) bool {
	return !cluster.Appliers.Has(manager) && manager != cluster.UnknownManager && manager != handoverManager && !cluster.ByHand(manager)
}

// isMark keeps a wide ignore-fields from giving up channeld's own marks.
func isMark(field fieldpath.Path) bool {
	return len(field) == 3 && cluster.FieldName(field[0]) == "metadata" && strings.HasPrefix(cluster.FieldName(field[2]), "channeld.io/")
}
