package main

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"channeld.io/channeld/internal/base/parallel"
	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/internal/testing/testcluster"
	"channeld.io/channeld/pkg/channel"
	"channeld.io/channeld/pkg/manifest"
)

// A tool prepares for a step, which is not timed, and returns the action to time. It returns nil if it does not
// take part in the step. The action returns its peak memory.
type tool struct {
	name, title string
	prepare     func(ctx context.Context, r *rig, tree string, step int) func() int
}

var tools = []tool{
	{"bare", "bare applies", prepareBare},
	{"kubectl", "kubectl", prepareKubectl},
	{"flux", "Flux's library", func(ctx context.Context, r *rig, tree string, _ int) func() int {
		return func() int { return r.execute(ctx, 0, "bin/flux-ssa", tree, r.scratch+"/inventory") }
	}},
	{"channeld", "channeld", func(ctx context.Context, r *rig, tree string, _ int) func() int {
		// One of the real addons that leave is a network plugin, and a brake would hold its delete.
		return func() int {
			return r.execute(ctx, 0, channeld, "sync", tree, "--channel", "bench", "--allow-mass-prune")
		}
	}},
}

// A ConfigMap can head an ApplySet only within one namespace, so this is a custom resource.
const (
	applySetKind = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition,
  metadata: {name: sets.bench.test, labels: {applyset.kubernetes.io/is-parent-type: "true"}},
  spec: {group: bench.test, scope: Cluster, names: {kind: Set, plural: sets},
    versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}`
	applySet = `{apiVersion: bench.test/v1, kind: Set,
  metadata: {name: bench, labels: {applyset.kubernetes.io/id: applyset-%s-v1},
  annotations: {applyset.kubernetes.io/tooling: kubectl/v1, applyset.kubernetes.io/contains-group-kinds: "",
    applyset.kubernetes.io/additional-namespaces: ""}}}`
)

// kubectlPruneLimit is the size above which kubectl's prune is not run. It deletes
// five objects a second, whatever the server could do.
const kubectlPruneLimit = 2000

func prepareKubectl(ctx context.Context, r *rig, tree string, step int) func() int {
	program := must(testcluster.Binary(ctx, testcluster.Kubectl))
	kubectl := func(args ...string) int { return r.execute(ctx, 0, program, args...) }
	apply := func() int {
		return kubectl("apply", "--server-side", "--force-conflicts",
			"--prune", "--applyset", "sets.bench.test/bench", "-R", "-f", tree)
	}
	objects := declared(ctx, tree)
	if step == len(steps)-1 && len(objects) > kubectlPruneLimit {
		return nil
	} else if step > 0 {
		return apply
	}
	file := r.scratch + "/setup.yaml"
	install := func(text string) {
		write(file, "---\n"+text)
		kubectl("apply", "--server-side", "-f", file)
	}
	install(applySetKind)
	kubectl("wait", "--for", "condition=established", "-f", file)
	id := sha256.Sum256([]byte("bench..Set.bench.test"))
	install(fmt.Sprintf(applySet, base64.RawURLEncoding.EncodeToString(id[:])))
	if !slices.ContainsFunc(objects, func(d channel.Declaration) bool { return d.Defines != nil }) {
		return apply
	}
	// kubectl does not order objects, so its users apply the CRDs first.
	var definitions []string
	for _, d := range objects {
		if d.Stage() == manifest.StageDefinitions {
			definitions = append(definitions, string(d.JSON()))
		}
	}
	write(file, strings.Join(definitions, "\n"))
	return func() int { return max(kubectl("apply", "--server-side", "-f", file), apply()) }
}

// prepareBare measures the lower bound: it applies objects that are already parsed, 16 at a time, and does nothing
// else.
func prepareBare(ctx context.Context, r *rig, tree string, step int) func() int {
	if step > 0 {
		return nil
	}
	connection := must(live.Connect(r.config))
	must(connection.Catalog(ctx))
	var stages [3][]channel.Declaration // The stages are CRDs, built-in objects and custom resources.
	for _, d := range declared(ctx, tree) {
		stage := 1
		if d.Stage() == manifest.StageDefinitions {
			stage = 0
		} else if d.Stage() >= manifest.StageCustom {
			stage = 2
		}
		stages[stage] = append(stages[stage], d)
	}
	return func() int {
		for _, objects := range stages {
			unserved := func(d channel.Declaration) bool { _, err := connection.Resource(ctx, d.ID); return err != nil }
			for slices.ContainsFunc(objects, unserved) {
				check(ctx.Err())
				time.Sleep(10 * time.Millisecond)
				connection.Forget()
			}
			check(errors.Join(parallel.Map(objects, 16, func(d channel.Declaration) error {
				resource := must(must(connection.Catalog(ctx)).Find(d.GroupKind(), d.Version))
				options := metav1.PatchOptions{FieldManager: "bare"}
				_, err := connection.Objects(resource, d.Namespace).Patch(ctx, d.Name, types.ApplyYAMLPatchType, d.JSON(), options)
				return err
			})...))
		}
		return 0
	}
}
