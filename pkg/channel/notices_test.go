package channel_test

import (
	"testing"

	"channeld.io/channeld/pkg/channel"
)

func TestWhatNeedsFluxGetsANotice(t *testing.T) {
	release := func(name string) string {
		return "{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {name: " + name + "}}"
	}
	checkLoads(t, channel.Options{}, map[string]loadCase{
		"one for all releases": {
			tree{"a.yaml": release("a"), "b.yaml": release("b")},
			"a(a) b(b) a.yaml:1: HelmRelease a needs Flux's helm-controller in the cluster: " +
				"channeld applies the object, and not what it describes (and so for 1 more)",
		},
		"a Kustomization": {
			tree{"a.yaml": "{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {name: a}}"},
			"a(a) a.yaml:1: Kustomization a needs Flux's kustomize-controller*",
		},
		"none if the source brings the controller": {
			tree{
				"a.yaml":    release("a"),
				"flux.yaml": "{apiVersion: apps/v1, kind: Deployment, metadata: {name: helm-controller}}",
			},
			"a(a) flux(helm-controller)",
		},
	})
}

func TestAnEntrysNamespaceGetsANoticeIfItSeemsMeantToPlaceObjects(t *testing.T) {
	with := func(manifest string) tree {
		return tree{"c.yaml": addons("name: a, manifest: a.yaml, namespace: dns"), "a.yaml": manifest}
	}
	checkLoads(t, channel.Options{}, map[string]loadCase{
		"an object names none": {
			with(cm("a")),
			"a(a) c.yaml:5: namespace places no object, it only says where kOps' annotation is: " +
				"ConfigMap a goes to the namespace of -n, unless a.yaml names one",
		},
		"it names its own": {with(cm("a, namespace: dns")), "a(a)"},
		"it needs none":    {with("{apiVersion: v1, kind: Namespace, metadata: {name: a}}"), "a(a)"},
	})
}

func TestADeprecatedFieldIsNoticedWithItsFileAlsoFromTheCache(t *testing.T) {
	files := tree{
		"a/kustomization.yaml":      "resources: [base]",
		"a/base/kustomization.yaml": "commonLabels: {a: b}\nresources: [a.yaml]",
		"a/base/a.yaml":             cm("a"),
	}
	options := channel.Options{Cache: &channel.Cache{}}
	for _, load := range []string{"built", "cached"} {
		const want = "a(a) a/base/kustomization.yaml: 'commonLabels' is deprecated.*"
		checkLoads(t, options, map[string]loadCase{load: {files, want}})
	}
}
