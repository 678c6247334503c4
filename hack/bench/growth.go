package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"channeld.io/channeld/internal/testing/testcluster"
)

// growth is an input that is measured at its full size and at a tenth of that size.
type growth struct {
	title string
	size  int
	// measure calls timed for each command that is to be shown.
	measure func(ctx context.Context, r *rig, dir string, size int, timed timer)
}

// timer runs channeld, which must exit with code. A command that is named "" is not shown.
type timer func(name string, times, code int, args ...string)

var growths = []growth{
	{"200 encrypted files", 200, encryptedFiles},
	{"50 charts", 50, manyCharts},
	{"a split overlay of 100 addons", 100, splitOverlay},
	{"a repository of 20,000 commits", 20_000, longHistory},
	{"a cluster with 300 CRDs", 300, manyKinds},
	{"50 clusters", 50, manyClusters},
	{"2,000 objects", 2000, reviews},
	{"2,000 objects", 2000, schemes},
}

// measureGrowth shows how time and memory grow with ten times the input.
func measureGrowth(ctx context.Context, dir string) {
	table("At ten times the size", "", "a tenth", "the whole", "time", "memory")
	for i, g := range growths {
		if !strings.Contains(g.title, *input) {
			continue
		}
		var names []string
		samples := map[string][]sample{}
		for _, size := range []int{g.size / 10, g.size} {
			withRig(ctx, 0, func(r *rig) {
				g.measure(ctx, r, fmt.Sprint(dir, "/", i, "-", size), size, func(name string, times, code int, args ...string) {
					if s := r.timeChanneld(ctx, times, code, args...); name != "" {
						if samples[name] = append(samples[name], s); len(samples[name]) == 1 {
							names = append(names, name)
						}
					}
				})
			})
		}
		for _, name := range names {
			small, large := samples[name][0], samples[name][1]
			ratio := fmt.Sprintf("%.1fx", float64(large.took)/float64(small.took))
			row(g.title+": "+name, milliseconds(small.took), milliseconds(large.took), ratio, mebibytes(large.memory))
		}
	}
}

func installAndRepeat(timed timer, source string) {
	timed("first `sync`", 1, 0, "sync", source)
	timed("unchanged `sync`", *runs, 0, "sync", source)
}

func encryptedFiles(ctx context.Context, r *rig, dir string, size int, timed timer) {
	sops, example := must(testcluster.SOPS.Path(ctx)), must(filepath.Abs("examples/fleet"))
	r.env = []string{"SOPS_AGE_KEY_FILE=" + example + "/example-key.txt", "PATH=" + filepath.Dir(sops)}
	_, recipient, _ := strings.Cut(string(must(os.ReadFile(example+"/example-key.txt"))), "public key: ")
	for i := range size {
		file := fmt.Sprintf("%s/secret%d.yaml", dir, i)
		write(file, fmt.Sprintf(`apiVersion: v1
kind: Secret
metadata: {name: secret%d}
stringData: {token: value-%[1]d}
`, i))
		r.execute(ctx, 0, sops, "encrypt", "--in-place", "--age", strings.Fields(recipient)[0],
			"--encrypted-regex", "^stringData$", file)
	}
	installAndRepeat(timed, dir)
}

func manyCharts(_ context.Context, _ *rig, dir string, size int, timed timer) {
	for i := range size {
		check(os.CopyFS(fmt.Sprint(dir, "/greeter", i), os.DirFS("examples/fleet/charts/greeter")))
	}
	installAndRepeat(timed, dir)
}

func splitOverlay(_ context.Context, _ *rig, dir string, size int, timed timer) {
	generate(dir, size, "one")
	overlay := `metadata: {annotations: {channeld.io/split: resources}}
labels: [{pairs: {fleet: one}}]
resources:
- 00-namespace.yaml
`
	for i := range size {
		addon := fmt.Sprint("addon", i)
		write(filepath.Join(dir, addon, "kustomization.yaml"), "resources: [all.yaml]\n")
		check(os.Rename(filepath.Join(dir, addon+".yaml"), filepath.Join(dir, addon, "all.yaml")))
		overlay += "- " + addon + "\n"
	}
	write(dir+"/kustomization.yaml", overlay)
	installAndRepeat(timed, dir)
}

func longHistory(ctx context.Context, r *rig, dir string, size int, timed timer) {
	r.withRepository(ctx, generate(dir, 5, "one"), func(repo repository) {
		var commits strings.Builder
		for i := range size {
			fmt.Fprintf(&commits, `commit refs/heads/main
committer bench <bench@example.com> %d +0000
data 0
`, 1_700_000_000+i)
			if i == 0 {
				commits.WriteString("from refs/heads/main^0\n")
			}
			fmt.Fprintf(&commits, "M 644 inline notes.txt\ndata <<END\n%d\nEND\n", i)
		}
		load := exec.CommandContext(ctx, "git", "-C", dir, "fast-import", "--quiet")
		load.Stdin = strings.NewReader(commits.String())
		check(load.Run())
		installAndRepeat(timed, repo.url)
	})
}

const definition = `apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: kind%[1]ds.group%[2]d.example.com}
spec:
  group: group%[2]d.example.com
  names: {kind: Kind%[1]d, plural: kind%[1]ds}
  scope: Namespaced
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
`

// manyKinds keeps the CRDs in another channel. The prune deletes a Namespace, whose guard lists every kind.
func manyKinds(_ context.Context, _ *rig, dir string, size int, timed timer) {
	for i := range size {
		write(fmt.Sprintf("%s/kinds/kind%d.yaml", dir, i), fmt.Sprintf(definition, i, i/10))
	}
	timed("installing them", 1, 0, "sync", dir+"/kinds", "--channel", "kinds")
	addons := generate(dir+"/addons", 5, "one")
	write(addons+"/spare.yaml", "apiVersion: v1\nkind: Namespace\nmetadata: {name: spare}\n")
	installAndRepeat(timed, addons)
	check(os.Remove(addons + "/spare.yaml"))
	timed("pruning a Namespace", 1, 0, "sync", addons)
}

// manyClusters uses one API server for all clusters, with a separate connection for each cluster.
func manyClusters(ctx context.Context, r *rig, dir string, size int, timed timer) {
	file := must(clientcmd.LoadFromFile(r.kubeconfig))
	own := file.Contexts[file.CurrentContext]
	for i := 1; i < size; i++ {
		name, cluster := fmt.Sprint("cluster", i), file.Clusters[own.Cluster].DeepCopy()
		// client-go would share one connection among clusters with the same settings.
		cluster.CertificateAuthorityData = append(cluster.CertificateAuthorityData, strings.Repeat("\n", i)...)
		file.Clusters[name], file.Contexts[name] = cluster, &api.Context{Cluster: name, AuthInfo: own.AuthInfo}
	}
	check(clientcmd.WriteToFile(*file, r.kubeconfig))
	r.withDaemonOn(ctx, []string{generate(dir, 20, "one")}, func(int) {
		timed("`status --all-contexts`", *runs, 0, "status", "--all-contexts")
		timed("the same with `--wait`", *runs, 0, "status", "--all-contexts", "--wait", "00-namespace")
	})
}

func reviews(_ context.Context, _ *rig, dir string, size int, timed timer) {
	addons := size / objectsPerAddon
	before, after := generate(dir+"/before", addons, "one"), generate(dir+"/after", addons*4/5, "two")
	timed("`diff --read-only -o markdown`, all new", *runs, 1, "diff", before, "--read-only", "-o", "markdown")
	timed("", 1, 0, "sync", before, "--channel", "bench")
	timed("`diff --base`", *runs, 1, "diff", after, "--base", before)
	timed("`history`", *runs, 0, "history")
}
