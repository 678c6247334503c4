package main

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
)

// kopsKinds are the kinds for which kOps writes a prune entry in each addon.
var kopsKinds = []string{
	"/ConfigMap", "/Service", "/ServiceAccount",
	"apps/DaemonSet", "apps/Deployment", "apps/StatefulSet", "policy/PodDisruptionBudget",
	"admissionregistration.k8s.io/MutatingWebhookConfiguration",
	"admissionregistration.k8s.io/ValidatingWebhookConfiguration",
	"rbac.authorization.k8s.io/ClusterRole", "rbac.authorization.k8s.io/ClusterRoleBinding",
	"rbac.authorization.k8s.io/Role", "rbac.authorization.k8s.io/RoleBinding",
}

// otherForms writes the addons in dir/plain again as a channel file and as a kustomization.
func otherForms(dir string, addons int) {
	entries := "kind: Addons\nspec:\n  addons:\n  - {name: 00-namespace, manifest: plain/00-namespace.yaml}\n"
	resources := "resources:\n- 00-namespace.yaml\n"
	for i := range addons {
		resources += fmt.Sprintf("- addon%d.yaml\n", i)
		entries += fmt.Sprintf("  - name: addon%d\n    manifest: plain/addon%[1]d.yaml\n    prune:\n      kinds:\n", i)
		for _, kind := range kopsKinds {
			group, name, _ := strings.Cut(kind, "/")
			selector := fmt.Sprintf("addon.kops.k8s.io/name=addon%d,app.kubernetes.io/managed-by=kops", i)
			entries += fmt.Sprintf("      - {group: %q, kind: %s, labelSelector: '%s'}\n", group, name, selector)
		}
	}
	write(dir+"/channel.yaml", entries)
	write(generate(dir+"/built", addons, "one")+"/kustomization.yaml", resources)
}

// measureWide times the other commands and kinds of source.
func measureWide(ctx context.Context, dir string) {
	sizes := []int{100, 4000}
	var names []string
	results := map[string][]string{}
	for _, objects := range sizes {
		dir, addons := fmt.Sprint(dir, "/", objects), objects/objectsPerAddon
		plain, changed := generate(dir+"/plain", addons, "one"), generate(dir+"/changed", addons, "two")
		otherForms(dir, addons)
		server := httptest.NewServer(http.FileServer(http.Dir(dir)))
		defer server.Close()
		withRig(ctx, 0, func(r *rig) {
			r.execute(ctx, 0, "tar", "-czf", dir+"/plain.tar.gz", "-C", dir, "plain")
			timed := func(name string, times, code int, args ...string) {
				if s := r.timeChanneld(ctx, times, code, append(args, "--channel", "bench")...); name != "" {
					if results[name] == nil {
						names = append(names, name)
					}
					results[name] = append(results[name], fmt.Sprintf("%s (%d)", milliseconds(s.took), s.requests))
				}
			}
			timed("`--help`", *runs, 0, "--help")
			timed("`validate`", *runs, 0, "validate", plain)
			timed("`validate` of a kustomization", *runs, 0, "validate", dir+"/built")
			timed("`diff`, empty cluster", *runs, 1, "diff", plain)
			timed("", 1, 0, "sync", plain)
			timed("`diff`, one change", *runs, 1, "diff", changed)
			timed("`status`", *runs, 0, "status")
			timed("unchanged `sync` of a directory", *runs, 0, "sync", plain)
			timed("unchanged `sync` of an archive by URL", *runs, 0, "sync", server.URL+"/plain.tar.gz")
			timed("", 1, 0, "sync", dir+"/channel.yaml")
			timed("unchanged `sync` of a kOps channel, 13 prune entries an addon", *runs, 0, "sync", dir+"/channel.yaml")
			timed("the same by URL", *runs, 0, "sync", server.URL+"/channel.yaml")
			timed("`uninstall --all`", 1, 0, "uninstall", "--all")
		})
		withRig(ctx, 0, func(r *rig) {
			r.fill(ctx, objects, []string{"bench.test/gone"})
			s := r.measure(func() int {
				return r.execute(ctx, 0, channeld, "finalizers", "remove", "bench.test/gone",
					"--selector", "owner=others", "--kinds", "ConfigMap")
			})
			const name = "`finalizers remove`"
			results[name] = append(results[name], fmt.Sprintf("%s (%d)", milliseconds(s.took), s.requests))
		})
	}
	table("Other commands and sources", "", fmt.Sprint(sizes[0], " objects"), fmt.Sprint(sizes[1], " objects"))
	for _, name := range append(names, "`finalizers remove`") {
		row(append([]string{name}, results[name]...)...)
	}
}
