package channel_test

import (
	"fmt"
	"net/url"
	"strings"
	"testing"

	"channeld.io/channeld/pkg/address"
	"channeld.io/channeld/pkg/channel"
	"channeld.io/channeld/pkg/manifest"
)

// expanding returns a small file whose aliases expand to over half of the limit for a source.
func expanding() string {
	const size = 20_000
	copies := strings.Repeat("*a,", manifest.MaxExpansion/2/size+1)
	return "{text: &a " + strings.Repeat("x", size) + ", copies: [" + copies + "]}"
}

func TestTheLimitOnAliasesIsForTheWholeSource(t *testing.T) {
	refused := "fatal: " + manifest.ErrTooMuchExpansion.Error()
	top, options := t.TempDir(), channel.Options{Cache: &channel.Cache{}}
	load := func(files tree) string {
		return describe(channel.Load(t.Context(), files.write(t, top), "source", options))
	}
	if got := load(tree{"a.yaml": expanding()}); strings.HasPrefix(got, "fatal") {
		t.Errorf("one file gives %s", got)
	}
	// What comes from the cache counts too, or a restart would change the answer.
	for range 2 {
		if got := load(tree{"b.yaml": expanding()}); got != refused {
			t.Errorf("two files give %s", got)
		}
	}
	if got := load(tree{"a.yaml": cm("a")}); !strings.HasPrefix(got, "a(a) b() b.yaml: skipped") {
		t.Errorf("once one is mended: %s", got)
	}
}

func TestAnAliasCycleIsAnErrorInEveryKindOfFile(t *testing.T) {
	const k, cycle = "kustomization.yaml", "&loop {name: a, name: b, <<: *loop}"
	for name, files := range map[string]tree{
		"a channel file":  {"c.yaml": "kind: Addons\nspec:\n  addons:\n  - " + cycle},
		"a kustomization": {k: "images:\n- " + cycle},
		"a resource":      {k: "resources: [a.yaml]", "a.yaml": cm("a, labels: " + cycle)},
		"a patch": {
			k:        "resources: [a.yaml]\npatches: [{path: p.yaml}]",
			"a.yaml": cm("a"),
			"p.yaml": cm("a, labels: " + cycle),
		},
	} {
		t.Run(name, func(t *testing.T) {
			got := describe(channel.Load(t.Context(), files.write(t, t.TempDir()), "source", channel.Options{}))
			if !strings.Contains(got, "an alias is used inside its own anchor") {
				t.Error(got)
			}
		})
	}
}

func TestAnArchiveOfManyFilesLoads(t *testing.T) {
	const count = 3000
	files := tree{}
	for i := range count {
		files[fmt.Sprintf("repo/%d/%d/a.yaml", i%10, i)] = cm(fmt.Sprint("c", i))
	}
	location := &url.URL{Scheme: "https", Host: "example.invalid", Path: "/repo.tar.gz"}
	from, archive := address.Address{Kind: address.HTTP, URL: location}, zip(t, pack(t, files))
	c, err := channel.LoadRemote(t.Context(), from, &channel.Remote{Data: archive}, channel.Options{})
	if err != nil || c.Err() != nil {
		t.Fatal(describe(c, err))
	}
	if objects := len(c.Declarations(nil, "default")); len(c.Addons) != 10 || objects != count {
		t.Errorf("got %d addons and %d objects", len(c.Addons), objects)
	}
}
