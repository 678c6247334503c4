package applier

import (
	"context"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/internal/base/untyped"
	"channeld.io/channeld/pkg/cluster"
)

// clearObstacles is a remedy for live fields that the manifest does not mention and that make the apply invalid.
// Examples are the default rollingUpdate when the strategy becomes Recreate, and a port that somebody has
// renumbered. It removes them in one update, so that the server accepts all of the change or none of it.
func (a *attempt) clearObstacles(ctx context.Context, refusal error) (bool, error) {
	causes := cluster.Causes(refusal)
	if len(causes) == 0 || slices.ContainsFunc(causes, isImmutable) {
		return false, nil
	}
	current, err := a.target.get(ctx)
	if err != nil {
		return false, err
	}
	before, desired := current.DeepCopy(), a.body.decoded()
	for _, cause := range causes {
		steps := stepSyntax.FindAllString(cause.Field, -1)
		// The obstacle of a duplicate is another item of the list, so the whole list is reset.
		if cause.Type == metav1.CauseTypeFieldValueDuplicate {
			for len(steps) > 0 && !isIndex(steps[len(steps)-1]) {
				steps = steps[:len(steps)-1]
			}
		}
		if len(steps) < 2 || steps[0] == "metadata" {
			return false, nil
		}
		align(current.Object, desired.Object, steps, 0)
	}
	if equality.Semantic.DeepEqual(before, current) {
		return false, nil
	}
	options := metav1.UpdateOptions{FieldManager: cluster.FieldManager, DryRun: a.target.dryRunOption()}
	if _, err := a.target.objects().Update(ctx, current, options); apierrors.IsInvalid(err) {
		return false, nil
	} else if err != nil || a.target.dryRun {
		return true, err
	}
	// The apply must own the fields that the update has written, or they would stay when the manifest drops them.
	foldUpdate := func(entries []metav1.ManagedFieldsEntry) ([]metav1.ManagedFieldsEntry, error) {
		return fold(entries, sets.New(cluster.FieldManager))
	}
	return true, a.target.editManagers(ctx, cluster.MetadataPatch{}, foldUpdate)
}

// stepSyntax splits spec.ports[1].name into spec, ports, [1] and name.
var stepSyntax = regexp.MustCompile(`\[[^\]]*\]|[^.\[]+`)

func isIndex(step string) bool { return strings.HasPrefix(step, "[") }

// align changes current to match desired around the field that steps lead to, and returns the result. depth is the
// number of steps already taken.
func align(current, desired any, steps []string, depth int) any {
	if items, isList := current.([]any); isList {
		return alignList(items, desired, steps, depth)
	}
	have, isMap := current.(map[string]any)
	want := untyped.Map(desired)
	name := steps[0]
	_, mentioned := want[name]
	switch {
	case !isMap:
		return current
	case mentioned && len(steps) > 1:
		if have[name] != nil {
			have[name] = align(have[name], want[name], steps[1:], depth+1)
		}
	case mentioned && depth > 1:
		// The declared field is refused because of a neighbouring field, as when a volume has two sources.
		return want
	case !mentioned && len(steps) == 1:
		delete(have, name)
		for key, value := range want {
			if _, isText := value.(string); isText || have[key] == nil {
				have[key] = value
			}
		}
	}
	return have
}

func alignList(have []any, desired any, steps []string, depth int) any {
	want := untyped.List(desired)
	index, err := strconv.Atoi(strings.Trim(steps[0], "[]"))
	if len(steps) == 1 && want != nil {
		return want
	} else if err != nil || index < 0 || index >= len(want) {
		return have
	}
	// The index refers to the merged list, in which the manifest's items keep their order.
	wanted := untyped.Map(want[index])
	for i, item := range have {
		if untyped.Name(wanted) != "" && untyped.Name(item) == untyped.Name(wanted) {
			have[i] = align(item, wanted, steps[1:], depth+1)
		}
	}
	return have
}
