package release

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/internal/reconcile/plan"
	"channeld.io/channeld/pkg/channel"
	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
)

const key manifest.ReleaseKey = "shop/db"

var marks = manifest.Marks{Channel: "platform", StateNamespace: "kube-system", Addon: "db", Hash: "new"}

// object returns an object of the release. metadata is its name, with any further fields.
func object(t *testing.T, kind, metadata string) *plan.Object {
	t.Helper()
	version := map[string]string{"Job": "batch/v1", "CustomResourceDefinition": "apiextensions.k8s.io/v1"}[kind]
	text := fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: %s}}", cmp.Or(version, "v1"), kind, metadata)
	parsed, err := manifest.Parse("db/templates/a.yaml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	declaration := channel.Declaration{Object: parsed[0].InRelease(key), Addon: &channel.Addon{Name: "db"}}
	return &plan.Object{Declaration: declaration, Marks: marks}
}

// hook returns a pre-upgrade hook with some delete policies.
func hook(t *testing.T, kind, name, policies string) *plan.Object {
	t.Helper()
	annotations := fmt.Sprintf("{helm.sh/hook: pre-upgrade, helm.sh/hook-delete-policy: %q}", policies)
	return object(t, kind, name+", annotations: "+annotations)
}

// liveCopy returns an object as the cluster has it after an earlier apply.
func liveCopy(object *plan.Object) *live.Object {
	earlier := marks
	earlier.Hash = "earlier"
	applied := object.Marked(earlier)
	return &live.Object{Object: &cluster.Object{ID: object.ID, Labels: applied.Labels, Annotations: applied.Annotations}}
}

func names(objects []*plan.Object) string {
	var all []string
	for _, object := range objects {
		all = append(all, object.Name)
	}
	return strings.Join(all, ",")
}
