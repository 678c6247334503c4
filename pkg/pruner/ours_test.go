package pruner

import (
	"maps"
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
)

func TestAnObjectIsSharedIfAnotherManagerKeepsSomeOfItsContent(t *testing.T) {
	const (
		ours     = `{"f:data":{"f:ours":{}}}`
		theirKey = `{"f:data":{".":{},"f:theirs":{}}}`
		label    = `{"f:metadata":{"f:labels":{"f:a":{}}}}`
	)
	type fields = map[string]string
	for name, test := range map[string]struct {
		id, apply string
		managers  fields
		want      bool
	}{
		"nobody's": {},
		"kubectl's, in all its forms": {
			managers: fields{"kubectl-create": theirKey, "kubectl-edit": theirKey, "kubectl": theirKey},
		},
		"Helm's, kOps', Flux's and Argo's": {
			managers: fields{
				"helm": theirKey, "kops": theirKey, "kustomize-controller": theirKey, "argocd-controller": theirKey,
			},
		},
		"an operator's":                     {managers: fields{"operator": theirKey}, want: true},
		"an operator's, wholly overwritten": {managers: fields{"operator": `{"f:data":{}}`}},
		"filled by an operator":             {managers: fields{"helm": ours, "operator": theirKey}, want: true},
		"decorated by an operator":          {managers: fields{"helm": ours, "operator": label}},
		"made by an operator, and empty":    {managers: fields{"operator": label}, want: true},
		"scaled and injected": {
			managers: fields{"helm": ours, "keda": `{"f:spec":{"f:replicas":{}}}`, "cainjector": `{"f:spec":{"f:caBundle":{}}}`},
		},
		"completed by Kubernetes": {
			managers: fields{"kops": ours, "kube-controller-manager": theirKey, "before-first-apply": theirKey},
		},
		"made by Kubernetes":            {managers: fields{"kube-apiserver": theirKey}, want: true},
		"kubeadm's, wholly overwritten": {managers: fields{"kubeadm": `{"f:data":{}}`}, want: true},
		"a Node":                        {id: "Node//a", want: true},
		"the default account":           {id: "ServiceAccount/a/default", want: true},
		"one that says merge":           {apply: manifest.ApplyMerge, want: true},
	} {
		t.Run(name, func(t *testing.T) {
			if test.id == "" {
				test.id = "ConfigMap/a/a"
			}
			declared := thing{id: test.id}.manifest(t)
			declared.Annotations = map[string]string{manifest.ApplyAnnotation: test.apply}
			entries := []metav1.ManagedFieldsEntry{
				{Manager: cluster.FieldManager, Operation: metav1.ManagedFieldsOperationApply, FieldsV1: metav1.NewFieldsV1(ours)},
			}
			for manager, owned := range test.managers {
				entries = append(entries, metav1.ManagedFieldsEntry{Manager: manager, FieldsV1: metav1.NewFieldsV1(owned)})
			}
			object := &cluster.Object{ID: declared.ID, Managers: slices.Collect(maps.Keys(test.managers))}
			if got := SharedOnAdoption(object, declared, entries); got != test.want {
				t.Errorf("shared is %t", got)
			}
		})
	}
}

func TestOnlyWhatIsOursIsDeleted(t *testing.T) {
	type annotations = map[string]string
	marked, shared := manifest.Marks{Channel: "c", StateNamespace: "here"}, manifest.Marks{Channel: "c", Shared: true}
	for name, test := range map[string]struct {
		id          string
		marks       manifest.Marks
		annotations annotations
		manager     string
		want        Decision
	}{
		"ours":                 {marks: marked, want: Deletable},
		"marked by format 1":   {marks: manifest.Marks{Channel: "c"}, manager: "operator", want: Deletable},
		"an unmarked leftover": {manager: "kops", want: Deletable},
		"shared":               {marks: shared, want: Releasable},
		"shared with Helm": {
			marks: shared, annotations: annotations{"meta.helm.sh/release-name": "a"}, want: Releasable,
		},
		"merged": {
			marks: marked, annotations: annotations{manifest.ApplyAnnotation: manifest.ApplyMerge}, want: Releasable,
		},
		"a Node":                      {id: "Node//a", marks: marked, want: Releasable},
		"kubeadm's":                   {marks: marked, manager: "kubeadm", want: Releasable},
		"a cloud's":                   {marks: marked, manager: "eks", want: Releasable},
		"a cloud's, under a selector": {manager: "eks", want: Kept},
		"released, under a selector":  {manager: cluster.FieldManager, want: Kept},
		"shared, and allowed to go":   {marks: shared, annotations: allow, want: Deletable},
		"Helm's, though allowed to go": {
			marks:       shared,
			annotations: annotations{"meta.helm.sh/release-name": "a", manifest.PruneAnnotation: manifest.PruneAllow},
			want:        Kept,
		},
		"of the system, though allowed": {id: "Namespace//kube-system", marks: marked, annotations: allow, want: Kept},
		"another channel's":             {marks: manifest.Marks{Channel: "d"}, want: Kept},
		"a namesake channel's":          {marks: manifest.Marks{Channel: "c", StateNamespace: "there"}, want: Kept},
		"one that Flux was told to ignore": {
			marks: marked, annotations: annotations{"kustomize.toolkit.fluxcd.io/reconcile": "Disabled"}, want: Kept,
		},
	} {
		t.Run(name, func(t *testing.T) {
			if test.id == "" {
				test.id = "ConfigMap/a/a"
			}
			declared := thing{id: test.id}.manifest(t)
			declared.Annotations = test.annotations
			if test.marks.Channel != "" {
				declared = declared.Marked(test.marks)
			}
			object := &cluster.Object{
				ID: declared.ID, Labels: declared.Labels, Annotations: declared.Annotations, Managers: []string{test.manager},
			}
			p := &Pruner{Channel: "c", StateNamespace: "here"}
			if got := p.Screen(Candidate{Object: object}); got.Decision != test.want {
				t.Errorf("got %s (%s), want %s", got.Decision, got.Reason, test.want)
			}
		})
	}
}
