package plan_test

import (
	"testing"

	"channeld.io/channeld/internal/reconcile/plan"
	"channeld.io/channeld/internal/record"
)

func TestForgettingTheNamespaceMovesNothing(t *testing.T) {
	type kinds = map[string][]string
	const inOwnNamespace = `---
{apiVersion: v1, kind: Service, metadata: {name: a, namespace: own}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: b, namespace: own}}`
	c := load(t, web(configMap("a")+widget+webhook+inOwnNamespace))
	for name, test := range map[string]struct {
		asked, recorded string
		kinds           kinds
		want            string
	}{
		"a new channel":                   {want: "default"},
		"the one that is asked for":       {asked: "new", recorded: "shop", want: "new"},
		"the recorded one":                {recorded: "shop", kinds: kinds{"ConfigMap": {"other"}}, want: "shop"},
		"where format 1 has such objects": {kinds: kinds{"ConfigMap": {"shop"}}, want: "shop"},
		"the one that their kinds share": {
			kinds: kinds{"ConfigMap": {"a", "shop"}, "Widget.example.com": {"b", "shop"}},
			want:  "shop",
		},
		"a kind with no namespace is moot": {kinds: kinds{"ConfigMap": {"shop"}, webhookKind.String(): {""}}, want: "shop"},
		"not the one that another names":   {kinds: kinds{"ConfigMap": {"own", "shop"}}, want: "shop"},
		"an object that is new is moot":    {kinds: kinds{"ConfigMap": {"own"}}, want: "default"},
		"an object that names one is moot": {kinds: kinds{"Service": {"own"}}, want: "default"},
	} {
		t.Run(name, func(t *testing.T) {
			state := &record.State{Namespace: test.recorded}
			if test.kinds != nil {
				state.Addons = map[string]*record.Addon{"web": {Kinds: test.kinds}}
			}
			if got := plan.DefaultNamespace(test.asked, state, c); got != test.want {
				t.Errorf("got %s, want %s", got, test.want)
			}
		})
	}
}
