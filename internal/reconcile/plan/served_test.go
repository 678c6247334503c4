package plan_test

import (
	"strings"
	"testing"

	"channeld.io/channeld/internal/reconcile/plan"
)

func TestWritesGoInStagesWithAwaitedDefinitionsFirst(t *testing.T) {
	const namespace = "---\n{apiVersion: v1, kind: Namespace, metadata: {name: shop}}\n"
	const deployment = "---\n{apiVersion: apps/v1, kind: Deployment, metadata: {name: app}}\n"
	// Stages are separated by slashes, and the first is for awaited definitions.
	for want, source := range map[string]string{
		"/shop/a,b//app//webhook":             webhook + deployment + configMap("a") + configMap("b") + namespace,
		"/shop,widgets.example.com/////":      namespace + definition,
		"widgets.example.com/shop////widget/": widget + namespace + definition,
	} {
		steps := plan.Make(&newScene(t, web(source)).Input, []string{"web"})[0].Steps
		var stages []string
		for _, indexes := range plan.Stages(steps) {
			var names []string
			for _, i := range indexes {
				names = append(names, steps[i].Object.Name)
			}
			stages = append(stages, strings.Join(names, ","))
		}
		if got := strings.Join(stages, "/"); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
