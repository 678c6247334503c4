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

// clearObstacles removes what the manifest does not mention and cannot stand
// beside: a defaulted rollingUpdate when the strategy becomes Recreate, a port
// that was renumbered by hand. It is one update, so the server takes it whole or
// not at all.
func (a *attempt) clearObstacles(ctx context.Context, refusal error) (bool, error) {
	causes := cluster.Causes(refusal)
	if len(causes) == 0 || slices.ContainsFunc(causes, isImmutable) {
		return false, nil
	}
	objects := a.client.Objects(a.Resource, a.Object.Namespace)
	current, err := a.get(ctx)
	if err != nil {
		return false, err
	}
	before, desired := current.DeepCopy(), a.manifest()
	for _, cause := range causes {
		steps := stepSyntax.FindAllString(cause.Field, -1)
		// For a duplicate the obstacle is another item, so the whole list is reset.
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
	if _, err := objects.Update(ctx, current, metav1.UpdateOptions{FieldManager: cluster.FieldManager, DryRun: a.dryRunOption()}); apierrors.IsInvalid(err) {
		return false, nil
	} else if err != nil || a.dryRun {
		return true, err
	}
	// What the update wrote must be the apply's, to go when the manifest drops it.
	return true, a.editManagers(ctx, cluster.MetadataPatch{}, func(entries []metav1.ManagedFieldsEntry) ([]metav1.ManagedFieldsEntry, error) {
		return fold(entries, sets.New(cluster.FieldManager))
	})
}

// stepSyntax splits spec.ports[1].name into spec, ports, [1] and name.
var stepSyntax = regexp.MustCompile(`\[[^\]]*\]|[^.\[]+`)

func isIndex(step string) bool { return strings.HasPrefix(step, "[") }

// align makes current like desired around the field that steps lead to, and
// returns what becomes of current. depth counts the steps already taken.
func align(current, desired any, steps []string, depth int) any {
	if items, isList := current.([]any); isList {
		return alignList(items, desired, steps, depth)
	}
	have, isMap := current.(map[string]any)
	want, _ := desired.(map[string]any)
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
		// Our field is refused for a neighbour's sake, as with two kinds of volume in one.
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
	want, _ := desired.([]any)
	index, err := strconv.Atoi(strings.Trim(steps[0], "[]"))
	if len(steps) == 1 && want != nil {
		return want
	} else if err != nil || index < 0 || index >= len(want) {
		return have
	}
	// The index counts in the merged list, where the manifest's items keep their order.
	wanted, _ := want[index].(map[string]any)
	for i, item := range have {
		if untyped.Name(wanted) != "" && untyped.Name(item) == untyped.Name(wanted) {
			have[i] = align(item, wanted, steps[1:], depth+1)
		}
	}
	return have
}
