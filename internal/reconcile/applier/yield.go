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

// applyYielding applies the object without the fields that it yields, which means that it leaves them to other
// managers. If the object can have such fields, the first apply is sent without force. A conflict then shows, with
// no race, that another manager has taken a field.
func (a *attempt) applyYielding(ctx context.Context) (whole metav1.Object, err error) {
	if a.body.rewritten != nil {
		return a.target.apply(ctx, a.body.rewritten, true)
	}
	body, err := a.body.encoded()
	if err != nil {
		return nil, err
	}
	if !a.yields.mayApply(body) {
		return a.target.apply(ctx, body, true)
	}
	// A spec.replicas that has no owner causes no conflict, so the first apply would overwrite it.
	if a.yields.replicas != toAutoscaler {
		whole, err = a.target.apply(ctx, body, false)
		if !apierrors.IsConflict(err) {
			return whole, err
		}
	}
	err = retry.RetryOnConflict(retry.DefaultRetry, func() error {
		current, err := a.target.getMetadata(ctx)
		if err != nil {
			return err
		}
		desired := a.body.decoded()
		if current != nil {
			a.yields.removeFrom(desired, current.GetManagedFields())
			desired.SetResourceVersion(current.GetResourceVersion())
		}
		yielded, err := json.Marshal(desired.Object)
		if err != nil {
			return err
		}
		whole, err = a.target.apply(ctx, yielded, true)
		return err
	})
	return whole, err
}

// yieldRules decide which declared fields stay with the other managers that have set them.
type yieldRules struct {
	object   *manifest.Object
	replicas replicasRule
	// changedBundles replace an injected caBundle.
	changedBundles caBundles
}

// mayApply reports whether any rule may apply to an encoded body. A wrong true only costs a request when the
// object has drifted.
func (y yieldRules) mayApply(body []byte) bool {
	mentions := func(text string) bool { return bytes.Contains(body, []byte(text)) }
	return y.object.Annotations[manifest.IgnoreFieldsAnnotation] != "" ||
		y.object.GroupKind() == manifest.Secret && mentions(`:""`) ||
		slices.ContainsFunc([]string{`"replicas":`, `"caBundle":`, `"aggregationRule":`}, mentions)
}

// removeFrom removes from desired the fields that other managers own and may keep.
func (y yieldRules) removeFrom(desired *unstructured.Unstructured, entries []metav1.ManagedFieldsEntry) {
	if y.replicas == toAutoscaler {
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
			if y.isIgnored(field) || isController(entry.Manager) && y.belongsToControllers(desired, field, theirs) {
				remove(desired.Object, field)
			}
		}
	}
}

// isIgnored reports whether the manifest names the field in channeld.io/ignore-fields.
func (y yieldRules) isIgnored(field fieldpath.Path) bool {
	ignored, _ := manifest.ParsePaths(y.object.Annotations[manifest.IgnoreFieldsAnnotation]) // the parser has checked it
	return slices.ContainsFunc(ignored, func(path manifest.Path) bool { return overlaps(path, field) })
}

var (
	replicas = fieldpath.MakePathOrDie("spec", "replicas")
	selector = fieldpath.MakePathOrDie("spec", "selector")
)

// belongsToControllers reports whether the manifest gives only the first value of a field, and a controller may
// replace that value. theirs are all the fields of the controller that owns the field.
func (y yieldRules) belongsToControllers(
	desired *unstructured.Unstructured, field fieldpath.Path, theirs *fieldpath.Set,
) bool {
	name, kind := lastName(field), y.object.GroupKind()
	switch {
	case field.Equals(replicas):
		// A manager that owns the selector has created the object, and is not an autoscaler.
		return y.replicas != toManifest && !theirs.Has(selector)
	case kind == manifest.Secret && len(field) == 2 && cluster.FieldName(field[0]) == "data":
		value, found, _ := unstructured.NestedString(desired.Object, "data", name)
		return found && value == ""
	case kind == manifest.ClusterRole && len(field) == 1 && name == "rules":
		return desired.Object["aggregationRule"] != nil
	}
	isBundle := name == caBundleField && cluster.FieldName(field[0]) != "data"
	return isBundle && !y.changedBundles.include(desired.Object, field)
}

func isController(manager string) bool {
	isApplier := cluster.Appliers.Has(manager) || manager == handoverManager
	return !isApplier && manager != cluster.UnknownManager && !cluster.ByHand(manager)
}

// isMark reports whether a field is one of channeld's labels or annotations. They are never yielded, even if
// channeld.io/ignore-fields covers all of the metadata.
func isMark(field fieldpath.Path) bool {
	inMetadata := len(field) == 3 && cluster.FieldName(field[0]) == "metadata"
	return inMetadata && strings.HasPrefix(lastName(field), "channeld.io/")
}
