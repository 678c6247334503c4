package channel_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/fstest"

	"channeld.io/channeld/internal/source/filetree"
	"channeld.io/channeld/pkg/address"
	"channeld.io/channeld/pkg/channel"
)

// serving returns options whose every git repository is a tree, by its path.
func serving(t *testing.T, repositories map[string]tree) channel.Options {
	return channel.Options{Fetch: func(_ context.Context, need channel.Need) (*channel.Remote, error) {
		files, found := repositories[need.URL.Path]
		if !found {
			return nil, fmt.Errorf("%s is down", need.Address)
		}
		entries, err := filetree.Unpack(zip(t, pack(t, files)))
		if err != nil {
			return nil, err
		}
		remote := &channel.Remote{Revision: fmt.Sprint(files)}
		remote.Files, err = filetree.New(entries)
		return remote, err
	}}
}

func TestARemoteTreeReachesNothingOutsideItself(t *testing.T) {
	const k = "kustomization.yaml"
	local := fstest.MapFS{
		"source/" + k:    {Data: []byte("resources: ['https://h/r.git//dir']")},
		"private/" + k:   {Data: []byte("resources: [a.yaml]")},
		"private/a.yaml": {Data: []byte(cm("private"))},
	}
	for name, test := range map[string]struct {
		files tree
		want  string
	}{
		"its own base": {
			tree{"dir/" + k: "resources: [../base]", "base/" + k: "resources: [a.yaml]", "base/a.yaml": cm("a")},
			"source(a)",
		},
		"another repository": {tree{"dir/" + k: "resources: ['https://h/other.git']"}, "source(other)"},
		"a local base": {
			tree{"dir/" + k: "resources: [../../private]"},
			"h/r/dir/kustomization.yaml:1: ../../private: the path leads outside",
		},
		"by an absolute path": {tree{"dir/" + k: "components: [/private]"}, "leads outside"},
		"through a link":      {tree{"dir/" + k: "resources: [link]", "dir/link": "-> ../../private"}, "leads outside"},
		"an absolute link":    {tree{"dir/" + k: "resources: [link]", "dir/link": "-> /private"}, "leads nowhere"},
		"back out of a link": {
			tree{"dir/" + k: "resources: [link/../../../private]", "dir/link": "-> ../a/b/c", "a/b/c/d": ""},
			"leads outside",
		},
		"a generator's file": {
			tree{"dir/" + k: "configMapGenerator: [{name: a, files: [../../private/a.yaml]}]"},
			"is not in or below",
		},
		"a local chart": {
			tree{"dir/" + k: "{helmGlobals: {chartHome: ../..}, helmCharts: [{name: private}]}"},
			"leads outside",
		},
		"a local repository": {tree{"dir/" + k: "resources: ['file:///other.git']"}, "nothing remote can name"},
		"a pointer of LFS": {
			tree{"dir/" + k: "resources: [a.yaml]", "dir/a.yaml": "version https://git-lfs.github.com/spec/v1\noid sha256:0\n"},
			"Git LFS",
		},
	} {
		other := tree{k: "resources: [a.yaml]", "a.yaml": cm("other")}
		options := serving(t, map[string]tree{"/r.git": test.files, "/other.git": other})
		got := describe(channel.Load(t.Context(), local, "source", options))
		revealsTooMuch := strings.Contains(got, "(private") || strings.Contains(got, "channeld-remote")
		if !strings.Contains(got, test.want) || revealsTooMuch {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}

func TestARemotePartOfASplitOverlayIsAnAddonAndBreaksNoOther(t *testing.T) {
	const k = "kustomization.yaml"
	local := fstest.MapFS{"source/" + k: {Data: []byte(`
metadata: {annotations: {channeld.io/split: resources}}
resources: ['https://h/r.git//dns?ref=v1', 'https://u:hunter2@h/down.git']`)}}
	options := serving(t, map[string]tree{"/r.git": {"dns/" + k: "resources: [a.yaml]", "dns/a.yaml": cm("a")}})
	c, err := channel.Load(t.Context(), local, "source", options)
	if got, want := describe(c, err), "dns(a) down() kustomization.yaml: https://h/down.git is down"; got != want {
		t.Fatalf("got %s, want %s", got, want)
	}
	if file := c.Addons[0].Objects[0].Position.File; file != "h/r/dns/a.yaml" {
		t.Errorf("the object is from %s", file)
	}
}

func TestAMissingFolderOfAnArtifactGetsAHint(t *testing.T) {
	const artifact, hint = "oci://example.invalid/addons:1//dns", "if a single folder was pushed"
	pushed := &channel.Remote{Files: fstest.MapFS{"a.yaml": {Data: []byte(cm("a"))}}}
	for location, wantsHint := range map[string]bool{artifact: true, "https://example.invalid/r.git//dns": false} {
		from, err := address.Parse(location)
		if err != nil {
			t.Fatal(err)
		}
		options := channel.Options{Fetch: func(context.Context, channel.Need) (*channel.Remote, error) { return pushed, nil }}
		asSource := describe(channel.LoadRemote(t.Context(), from, pushed, options))
		asEntry := describe(channel.Load(t.Context(), oneFile("c.yaml", addons("manifest: '"+location+"'")), ".", options))
		for _, got := range []string{asSource, asEntry} {
			if !strings.Contains(got, "does not exist") || strings.Contains(got, hint) != wantsHint {
				t.Errorf("%s: got %s", location, got)
			}
		}
	}
}
