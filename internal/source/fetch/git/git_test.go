package git_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"channeld.io/channeld/internal/source/fetch"
	"channeld.io/channeld/internal/source/fetch/fetchtest"

	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/internal/testing/testremote"
	"channeld.io/channeld/pkg/address"
	"channeld.io/channeld/pkg/manifest"
)

func TestARefIsABranchATagOrACommit(t *testing.T) {
	dir := t.TempDir()
	repository := testremote.NewRepository(t, dir)
	commit := func(text string) string {
		fetchtest.Files{"a.yaml": text}.Write(t, dir)
		return repository.Commit()
	}
	first, tagged := commit("first"), commit("tagged")
	repository.Git("tag", "--annotate", "--message=release", "v1")
	repository.Git("branch", "team/next", first)
	repository.Git("pack-refs", "--all")
	last := commit("last")
	served := "http://" + testremote.Serve(t, repository.Handler()).Host + "/fleet.git"
	server := testremote.NewSSHServer(t)

	for _, base := range []string{served, server.URL + repository.Path, "file://" + repository.Path} {
		client := fetchtest.NewClient(t, "", fetch.Options{SSHKeyFile: server.KeyFile, KnownHostsFile: server.KnownHostsFile})
		for ref, want := range map[string]string{
			"":               last,
			"?ref=main":      last,
			"?ref=v1":        tagged,
			"?version=v1":    tagged,
			"?ref=team/next": first,
			"?ref=" + tagged: tagged,
		} {
			if got := client.MustGet(base+ref, nil).Revision; got != want {
				t.Errorf("%s%s is %s, want %s", base, ref, got, want)
			}
		}
		for ref, want := range map[string]string{
			"mian": "no such branch or tag", last[:8]: "all 40 digits", strings.Repeat("1", 40): "commit",
		} {
			_, err := client.Get(base+"?ref="+ref, nil)
			fetchtest.WantError(t, err, want)
		}
		_, err := client.Get(strings.Replace(base, "fleet.git", "other.git", 1), nil)
		fetchtest.WantError(t, err, "repository")
	}
}

func TestAPinnedCommitComesWithoutItsHistory(t *testing.T) {
	dir := fetchtest.Ballast().Write(t, t.TempDir())
	repository := testremote.NewRepository(t, dir)
	repository.Git("config", "uploadpack.allowReachableSHA1InWant", "true")
	repository.Commit()
	fetchtest.Must(t, os.Remove(filepath.Join(dir, "ballast")))
	fetchtest.Files{"a.yaml": "1"}.Write(t, dir)
	pinned := repository.Commit()
	repository.Commit()

	front := testremote.Serve(t, repository.Handler())
	a, err := address.Parse("http://" + front.Host + "/fleet.git?ref=" + pinned)
	fetchtest.Must(t, err)
	snapshot, err := fetchtest.NewClient(t, "", fetch.Options{}).Fetch(t.Context(), fetch.Request{Address: a})
	fetchtest.Must(t, err)
	fetchtest.WantFiles(t, snapshot, fetchtest.Files{"a.yaml": "1"})
	if sent := front.Sent.Load(); sent > fetchtest.BallastSize/10 {
		t.Errorf("it took %d bytes", sent)
	}
}

func TestMergesRevertsAndForcedPushesGiveTheCommitsTreeAndAncestors(t *testing.T) {
	dir := fetchtest.Files{"a.yaml": "old"}.Write(t, t.TempDir())
	repository := testremote.NewRepository(t, dir)
	root := repository.Commit()
	fetchtest.Files{"a.yaml": "new"}.Write(t, dir)
	second := repository.Commit()
	location := "http://" + testremote.Serve(t, repository.Handler()).Host + "/fleet.git"
	client := fetchtest.NewClient(t, "", fetch.Options{})
	known := client.MustGet(location, nil)

	// The branch forks from a commit whose files the client no longer has, and brings one back.
	repository.Git("checkout", "-b", "side", root)
	fetchtest.Files{"b.yaml": "old"}.Write(t, dir)
	side := repository.Commit()
	repository.Git("checkout", "main")
	repository.Git("merge", "side", "--message=merge")
	known = client.MustGet(location, known)
	fetchtest.WantFiles(t, known, fetchtest.Files{"a.yaml": "new", "b.yaml": "old"})
	if !sets.New(known.Ancestors...).Equal(sets.New(root, second, side)) {
		t.Errorf("after a merge the ancestors are %s", known.Ancestors)
	}

	repository.Git("reset", "--hard", second)
	known = client.MustGet(location, known)
	fetchtest.WantFiles(t, known, fetchtest.Files{"a.yaml": "new"})
	if !slices.Equal(known.Ancestors, []string{root}) {
		t.Errorf("after a forced push the ancestors are %s", known.Ancestors)
	}
}

func TestASubmoduleOrALargeFileCannotBeReadAndSpoilsNothingElse(t *testing.T) {
	dir := fetchtest.Files{"a.yaml": "1", "large.yaml": strings.Repeat(" ", manifest.MaxFileSize+1)}.Write(t, t.TempDir())
	repository := testremote.NewRepository(t, dir)
	repository.Git("update-index", "--add", "--cacheinfo", "160000,"+repository.Commit()+",vendor")
	repository.Git("commit", "--message=submodule")
	for _, location := range []string{
		"http://" + testremote.Serve(t, repository.Handler()).Host + "/fleet.git", "file://" + repository.Path,
	} {
		tree := fetchtest.NewClient(t, "", fetch.Options{}).MustGet(location, nil).Tree
		_, err := tree.ReadDir("vendor")
		fetchtest.WantError(t, err, "submodule")
		_, err = tree.Lstat("vendor/kustomization.yaml")
		fetchtest.WantError(t, err, "submodule")
		_, err = tree.Open("large.yaml")
		fetchtest.WantError(t, err, "32 MiB")
		_, err = fs.ReadFile(tree, "a.yaml")
		fetchtest.Must(t, err)
	}
}

func TestSSHTrustsOnlyKnownHostsAndSaysWhatIsWrong(t *testing.T) {
	repository := testremote.NewRepository(t, fetchtest.Files{"a.yaml": "1"}.Write(t, t.TempDir()))
	repository.Commit()
	server, stranger := testremote.NewSSHServer(t), testremote.NewKey(t)
	fetchtest.SetEnv(t, "HOME="+t.TempDir(), "SSH_AUTH_SOCK=")
	for want, options := range map[string]fetch.Options{
		"is not known":    {SSHKeyFile: server.KeyFile},
		"has another key": {SSHKeyFile: server.KeyFile, KnownHostsFile: stranger.KnownAs(t, server.Host)},
		"refused the SSH": {SSHKeyFile: stranger.File, KnownHostsFile: server.KnownHostsFile},
		"is no private":   {SSHKeyFile: server.KnownHostsFile, KnownHostsFile: server.KnownHostsFile},
		"there is no SSH": {KnownHostsFile: server.KnownHostsFile},
	} {
		_, err := fetchtest.NewClient(t, "", options).Get(server.URL+repository.Path, nil)
		fetchtest.WantError(t, err, want)
	}

	// A path stays a path in the server's shell.
	client := fetchtest.NewClient(t, "", fetch.Options{SSHKeyFile: server.KeyFile, KnownHostsFile: server.KnownHostsFile})
	odd := filepath.Join(t.TempDir(), "it's $(odd);.git")
	fetchtest.Must(t, os.Rename(repository.Path, odd))
	fetchtest.WantFiles(t, client.MustGet(server.URL+odd, nil), fetchtest.Files{"a.yaml": "1"})
}
