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
		desired := newScene(t, web(source)).Desired
		stages := make([]string, plan.StageCount)
		for _, object := range desired.Addons["web"].Objects {
			stage := &stages[desired.StageOf(object)]
			*stage = strings.TrimPrefix(*stage+","+object.Name, ",")
		}
		if got := strings.Join(stages, "/"); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestAnObjectNeedsItsNamespaceItsDefinitionAndWhatItNames(t *testing.T) {
	const source = `
{apiVersion: v1, kind: Namespace, metadata: {name: shop}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: named, namespace: shop}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: unrelated, namespace: shop}}
---
{apiVersion: example.com/v1, kind: Widget, metadata: {name: widget, namespace: shop}, spec: {configMapName: named}}
`
	s := newScene(t, web(source+definition))
	var names []string
	for _, object := range s.Desired.Prerequisites(s.declared["widget"]) {
		names = append(names, object.Name)
	}
	if got, want := strings.Join(names, " "), "shop widgets.example.com named"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
