package channel_test

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"channeld.io/channeld/internal/render/files"
	"channeld.io/channeld/internal/render/format"
	"channeld.io/channeld/pkg/channel"
	"channeld.io/channeld/pkg/manifest"
)

// tree holds files by their path from the source. "-> x" is a link, "|" a named pipe.
type tree map[string]string

func cm(name string) string {
	return "{apiVersion: v1, kind: ConfigMap, metadata: {name: " + name + "}}"
}

func addons(entries ...string) string {
	return "kind: Addons\nmetadata: {name: platform}\nspec:\n  addons:\n  - {" + strings.Join(entries, "}\n  - {") + "}\n"
}

func (files tree) write(t *testing.T, top string) fs.FS {
	t.Helper()
	for name, text := range files {
		file := filepath.Join(top, "source", name)
		err := os.MkdirAll(filepath.Dir(file), 0o750)
		if target, isLink := strings.CutPrefix(text, "-> "); isLink && err == nil {
			err = os.Symlink(target, file)
		} else if text == "|" && err == nil {
			err = syscall.Mkfifo(file, 0o600)
		} else if err == nil {
			err = os.WriteFile(file, []byte(text), 0o600)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return os.DirFS(top)
}

// load writes the files to a new directory, and describes what loading that directory gives.
func (files tree) load(t *testing.T, options channel.Options) string {
	t.Helper()
	return describe(channel.Load(t.Context(), files.write(t, t.TempDir()), "source", options))
}

// describe gives "addon(object,object)" for each addon, then notices and errors.
func describe(c *channel.Channel, err error) string {
	if err != nil {
		return "fatal: " + err.Error()
	}
	var parts []string
	for _, addon := range c.Addons {
		var names []string
		for _, object := range addon.Objects {
			names = append(names, object.Name)
		}
		parts = append(parts, addon.Name+"("+strings.Join(names, ",")+addon.Skipped+")")
	}
	parts = append(parts, c.Notices...)
	if c.Err() != nil {
		parts = append(parts, c.Err().Error())
	}
	return strings.Join(parts, " ")
}

type loadCase struct {
	files tree
	want  string // a trailing * stands for anything
}

func checkLoads(t *testing.T, options channel.Options, cases map[string]loadCase) {
	t.Helper()
	for name, test := range cases {
		t.Run(name, func(t *testing.T) {
			got := test.files.load(t, options)
			prefix, open := strings.CutSuffix(test.want, "*")
			if got != test.want && (!open || !strings.HasPrefix(got, prefix)) {
				t.Errorf("got  %s\nwant %s", got, test.want)
			}
		})
	}
}

func TestADirectoryIsAnAddonForEachEntry(t *testing.T) {
	checkLoads(t, channel.Options{}, map[string]loadCase{
		"files and folders": {
			tree{
				"a.YML":         cm("a"),
				"b/x.json":      `{"apiVersion":"v1","kind":"Pod","metadata":{"name":"x"}}`,
				"b/deep/y.yaml": cm("z"),
			},
			"a(a) b(z,x)",
		},
		"hidden entries": {
			tree{"a.yaml": cm("a"), ".git/x.yaml": "{", ".#a.yaml": "-> nowhere", "._a.yaml": "\x00"},
			"a(a)",
		},
		"other files": {
			tree{"a/a.yaml": cm("a"), "a/values.yaml": "a: b", "a/package.json": "{}", "README.md": "# a", "a/a.yaml~": "{"},
			"a(a) a/package.json: skipped: it has no apiVersion, kind or metadata a/values.yaml: skipped: *",
		},
		"one name twice": {
			tree{"dns.yaml": cm("a"), "dns/a.yaml": cm("b")},
			`dns() dns and dns.yaml are both addon "dns": rename one`,
		},
		"a Helm chart": {
			tree{"a.yaml": cm("a"), "web/Chart.yaml": "apiVersion: v2", "web/templates/a.yaml": "{{ a }}"},
			"a(a) web() web: this is a Helm chart, and the program that loads it renders none",
		},
		"links":            {tree{"a.yaml": "-> ../out/a.yaml", "b": "-> ../out", "../out/a.yaml": cm("a")}, "a(a) b(a)"},
		"a dangling link":  {tree{"a": "-> nowhere", "b.yaml": cm("b")}, "a() b(b) a: a symbolic link leads nowhere*"},
		"a link to itself": {tree{"a.yaml": "-> a.yaml"}, "a() a.yaml: symbolic links form a cycle"},
		"a link upwards":   {tree{"a/a.yaml": cm("a"), "a/up": "-> .."}, "a() a/up: symbolic links form a cycle"},
		"a named pipe":     {tree{"a.yaml": "|", "b.yaml": cm("b")}, "a() b(b) a.yaml: not a regular file"},
		"ignore rules": {
			tree{
				".channeldignore":   "\uFEFF# note\r\n*.test.yaml\r\n!keep.test.yaml\r\n/base/\r\n**/tmp\r\ngone\r\n",
				"base/a.yaml":       "{",
				"gone":              "-> nowhere",
				"a/base/a.yaml":     cm("a"),
				"a/x.test.yaml":     "{",
				"a/keep.test.yaml":  cm("keep"),
				"a/b/tmp/x.yaml":    "{",
				"a/.channeldignore": "/local.yaml",
				"a/local.yaml":      "{",
			},
			"a(a,keep)",
		},
		"an unknown dependency": {
			tree{"dns.yaml": cm("a"), "b.yaml": cm("b, annotations: {channeld.io/depends-on: dnz}")},
			`b() dns(a) addon b depends on "dnz", which the channel lacks: did you mean dns?`,
		},
		"a cycle": {
			tree{
				"a.yaml": cm("a, annotations: {channeld.io/depends-on: b}"),
				"b.yaml": cm("b, annotations: {channeld.io/depends-on: a}"),
			},
			"a() b() addon a depends on itself: a -> b -> a*",
		},
	})
}

func TestAChannelFileIsReadInKOpsFormat(t *testing.T) {
	with := func(entries ...string) tree {
		return tree{"channel.yaml": addons(entries...), "1.yaml": cm("one"), "dir/2.yaml": cm("two"), "unused.yaml": "{"}
	}
	options := channel.Options{KubernetesVersion: func(context.Context) (string, error) { return "v1.34.1", nil }}
	checkLoads(t, options, map[string]loadCase{
		"files and folders": {with("name: a, manifest: 1.yaml, version: 1.10", "manifest: dir"), "a(one) platform(two)"},
		"the last match wins": {
			with(
				"name: a, manifest: 1.yaml",
				`name: a, manifest: dir, kubernetesVersion: ">=1.30.0"`,
				`name: a, manifest: no.yaml, kubernetesVersion: "<1.30.0"`,
			),
			"a(two)",
		},
		"no match": {
			with(`name: a, manifest: 1.yaml, kubernetesVersion: "<1.30"`),
			"a(needs Kubernetes <1.30, and the cluster has 1.34.1)",
		},
		"a stale hash": {with("name: a, manifest: 1.yaml, manifestHash: a" + strings.Repeat("0", 63)), "a(one)"},
		"an unknown key": {
			with("name: a, manifest: 1.yaml, prunne: {}", "name: b, manifest: dir"),
			`a() b(two) channel.yaml:5: unknown key "prunne": did you mean prune?`,
		},
		"one in a spec": {
			with("name: a, manifest: 1.yaml, prune: {kinds: [{kind: A, namespace: b}]}"),
			`a() channel.yaml:5: unknown key "namespace": did you mean namespaces?`,
		},
		"a bad selector": {
			with("name: a, manifest: 1.yaml, prune: {kinds: [{kind: A, labelSelector: 'a in'}]}"),
			"a() channel.yaml:5: bad prune entry for A: labelSelector*",
		},
		"a bad range": {
			with("name: a, manifest: 1.yaml, kubernetesVersion: 1.30.0 - 1.35.0"),
			`a() channel.yaml:5: kubernetesVersion "1.30.0 - 1.35.0" is not a range*`,
		},
		"a wrong type": {
			with("name: a, manifest: 1.yaml, dependsOn: b"),
			"a() channel.yaml:5: this value has the wrong type",
		},
		"a missing manifest": {
			with("name: a, manifest: no.yaml"),
			"a() channel.yaml:5: manifest no.yaml: no such file or directory",
		},
		"two channel files": {
			tree{"a.yaml": addons("manifest: x"), "b.yaml": addons("manifest: x")},
			"fatal: a.yaml and b.yaml are both channel files*",
		},
		"one in a folder": {
			tree{"a/channel.yaml": addons("manifest: x")},
			"a() a/channel.yaml: a channel file works only at the top*",
		},
		"a resource so named": {tree{"a.yaml": "{apiVersion: example.com/v1, kind: Addons, metadata: {name: a}}"}, "a(a)"},
	})
}

func TestAVendorsSuffixIsNoPartOfTheVersion(t *testing.T) {
	for versionRange, want := range map[string]bool{
		">=1.30":             true,
		">=1.34.1":           true,
		">= 1.34.0 <1.35.0":  true,
		">=v1.30, <1.34":     false,
		"<=1.34":             true,
		"1.34.x":             true,
		">1.34":              false,
		"<1.20.0 || >1.33.0": true,
	} {
		entry := fmt.Sprintf("manifest: a.yaml, kubernetesVersion: %q", versionRange)
		fsys := tree{"c.yaml": addons(entry), "a.yaml": cm("a")}.write(t, t.TempDir())
		for _, server := range []string{"v1.34.1-eks-abc", "v1.34.1+k3s1", "v1.34.1-gke.1014001"} {
			version := func(context.Context) (string, error) { return server, nil }
			got := describe(channel.Load(t.Context(), fsys, "source", channel.Options{KubernetesVersion: version}))
			if (got == "platform(a)") != want || !want && !strings.Contains(got, "needs Kubernetes") {
				t.Errorf("%s with %q gives %s", server, versionRange, got)
			}
		}
	}
}

func TestAKustomizationIsBuiltFromTheSourceAlone(t *testing.T) {
	const k = "kustomization.yaml"
	checkLoads(t, channel.Options{}, map[string]loadCase{
		"the source itself": {
			tree{
				k:                "namePrefix: p-\nresources: [../base]",
				"../base/" + k:   "resources: [a.yaml]",
				"../base/a.yaml": cm("a"),
				"unused.yaml":    "{",
			},
			"source(p-a)",
		},
		"in an addon": {
			tree{"a/in/Kustomization": "\uFEFFresources: [a.yaml]\r\n", "a/in/a.yaml": "\uFEFF" + cm("a"), "a/b.yaml": cm("b")},
			"a(b,a)",
		},
		"a remote base": {
			tree{k: "resources: ['https://user:password@example.invalid/repo?ref=a']"},
			"source() kustomization.yaml: https://example.invalid/repo?ref=a: this is remote*",
		},
		"one in a base": {
			tree{k: "resources: [b]", "b/" + k: "Resources: [github.com/a/b]"},
			"source() b/kustomization.yaml: https://github.com/a/b: this is remote*",
		},
		"one over ssh": {
			tree{k: "components: ['git@example.invalid:a/b']"},
			"source() kustomization.yaml: ssh://example.invalid/a/b: this is remote*",
		},
		"a remote patch": {
			tree{
				k:        "transformers: [t.yaml]",
				"t.yaml": "{apiVersion: builtin, kind: PatchTransformer, metadata: {name: a}, path: 'https://example.invalid/p'}",
			},
			"source() t.yaml:1: what path names here is remote*",
		},
		"a Helm chart": {
			tree{k: "helmCharts: [{name: a}]"},
			"source() kustomization.yaml: chart charts/a: no such file*",
		},
		"a plugin": {
			tree{k: "generators: [g.yaml]", "g.yaml": "{apiVersion: viaduct.ai/v1, kind: ksops, metadata: {name: a}}"},
			"source() g.yaml:1: ksops is a kustomize plugin*",
		},
		"SOPS": {
			tree{k: "resources: [a.yaml]", "a.yaml": "kind: Secret\nsops: {mac: x}"},
			"source() a.yaml: the file is encrypted with SOPS*",
		},
		"a label that is no string": {
			tree{k: "resources: [a.yaml]", "a.yaml": cm("a, labels: {a: true}")},
			`source() a.yaml: ConfigMap a: label "a" is true*`,
		},
	})
}

func TestKustomizeQuotesNoSecret(t *testing.T) {
	for _, files := range []tree{
		{"kustomization.yaml": "secretGenerator: [{name: a, literals: [hunter2]}]"},
		{"kustomization.yaml": "secretGenerator: [{name: a, envs: [a.env]}]", "a.env": "a=hunter2\xff"},
		{"kustomization.yaml": "resources: [a.yaml]", "a.yaml": "{apiVersion: v1, kind: Secret, stringData: {a: hunter2}}"},
		{"kustomization.yaml": "patches: [{patch: '{kind: Secret, stringData: {a: hunter2}}'}]"},
		{"kustomization.yaml": "patchesStrategicMerge: ['{kind: Secret, stringData: {a: hunter2}}']"},
	} {
		if got := files.load(t, channel.Options{}); !strings.HasPrefix(got, "source() ") || strings.Contains(got, "hunter2") {
			t.Errorf("%v gives %s", files, got)
		}
	}
}

func TestOnlyWhatChangedIsParsedAgain(t *testing.T) {
	top, options := t.TempDir(), channel.Options{Cache: &channel.Cache{}}
	load := func(files tree) (objects []*manifest.Object) {
		c, err := channel.Load(t.Context(), files.write(t, top), "source", options)
		if err != nil || c.Err() != nil {
			t.Fatal(describe(c, err))
		}
		for _, addon := range c.Addons {
			objects = append(objects, addon.Objects...)
		}
		return objects
	}
	const built = "resources: [x.yaml]"
	before := load(tree{
		"a.yaml":               cm("a"),
		"b.yaml":               cm("b"),
		"c/kustomization.yaml": built,
		"c/x.yaml":             cm("c"),
		"d/kustomization.yaml": built,
		"d/x.yaml":             cm("d"),
	})
	after := load(tree{"b.yaml": cm("e"), "d/x.yaml": cm("f")})
	if before[0] != after[0] || before[2] != after[2] || after[1].Name != "e" || after[3].Name != "f" {
		t.Errorf("got %v after %v", after, before)
	}
}

func TestInputPastALimitIsRefusedByName(t *testing.T) {
	many := tree{}
	for i := range format.MaxAddons + 1 {
		many[fmt.Sprintf("%d.yaml", i)] = ""
	}
	item := `{"metadata":{"name":"a"}}`
	items := strings.Repeat(item+",", files.MaxObjects) + item
	checkLoads(t, channel.Options{}, map[string]loadCase{
		"a file": {
			tree{"a.yaml": strings.Repeat("#", manifest.MaxFileSize+1)},
			"a() a.yaml: larger than the limit of 32 MiB a file",
		},
		"addons": {many, "fatal: the source has more than the limit of 1000 addons"},
		"objects": {
			tree{
				"a.json": `{"apiVersion":"v1","kind":"PodList","items":[` + items + "]}",
			},
			"fatal: the source has more than the limit of 50000 objects",
		},
	})
}
