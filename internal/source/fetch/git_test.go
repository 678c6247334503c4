package fetch

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/go-git/go-git/v5/plumbing"
	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/internal/source/filetree"
	"channeld.io/channeld/internal/testing/testremote"
	"channeld.io/channeld/pkg/address"
	"channeld.io/channeld/pkg/manifest"
)

func TestARefIsABranchATagOrACommit(t *testing.T) {
	dir := t.TempDir()
	repository := testremote.NewRepository(t, dir)
	commit := func(text string) string {
		files{"a.yaml": text}.writeTo(t, dir)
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
		client := newTestClient(t, "", Options{SSHKeyFile: server.KeyFile, KnownHostsFile: server.KnownHostsFile})
		for ref, want := range map[string]string{"": last, "?ref=main": last, "?ref=v1": tagged, "?version=v1": tagged, "?ref=team/next": first, "?ref=" + tagged: tagged} {
			if got := client.mustFetch(base+ref, nil).Revision; got != want {
				t.Errorf("%s%s is %s, want %s", base, ref, got, want)
			}
		}
		for ref, want := range map[string]string{"mian": "no such branch or tag", last[:8]: "all 40 digits", strings.Repeat("1", 40): "commit"} {
			_, err := client.fetch(base+"?ref="+ref, nil)
			wantError(t, err, want)
		}
		_, err := client.fetch(strings.Replace(base, "fleet.git", "other.git", 1), nil)
		wantError(t, err, "repository")
	}
}

func TestAPinnedCommitComesWithoutItsHistory(t *testing.T) {
	dir := ballast().writeTo(t, t.TempDir())
	repository := testremote.NewRepository(t, dir)
	repository.Git("config", "uploadpack.allowReachableSHA1InWant", "true")
	repository.Commit()
	must(t, os.Remove(filepath.Join(dir, "ballast")))
	files{"a.yaml": "1"}.writeTo(t, dir)
	pinned := repository.Commit()
	repository.Commit()

	front := testremote.Serve(t, repository.Handler())
	a, err := address.Parse("http://" + front.Host + "/fleet.git?ref=" + pinned)
	must(t, err)
	snapshot, err := newTestClient(t, "", Options{}).Fetch(t.Context(), Request{Address: a})
	must(t, err)
	wantFiles(t, snapshot, files{"a.yaml": "1"})
	if sent := front.Sent.Load(); sent > ballastSize/10 {
		t.Errorf("it took %d bytes", sent)
	}
}

func TestMergesRevertsAndForcedPushesGiveTheCommitsTreeAndAncestors(t *testing.T) {
	dir := files{"a.yaml": "old"}.writeTo(t, t.TempDir())
	repository := testremote.NewRepository(t, dir)
	root := repository.Commit()
	files{"a.yaml": "new"}.writeTo(t, dir)
	second := repository.Commit()
	location := "http://" + testremote.Serve(t, repository.Handler()).Host + "/fleet.git"
	client := newTestClient(t, "", Options{})
	known := client.mustFetch(location, nil)

	// The branch forks from a commit whose files the client no longer has, and brings one back.
	repository.Git("checkout", "-b", "side", root)
	files{"b.yaml": "old"}.writeTo(t, dir)
	side := repository.Commit()
	repository.Git("checkout", "main")
	repository.Git("merge", "side", "--message=merge")
	known = client.mustFetch(location, known)
	wantFiles(t, known, files{"a.yaml": "new", "b.yaml": "old"})
	if !sets.New(known.Ancestors...).Equal(sets.New(root, second, side)) {
		t.Errorf("after a merge the ancestors are %s", known.Ancestors)
	}

	repository.Git("reset", "--hard", second)
	known = client.mustFetch(location, known)
	wantFiles(t, known, files{"a.yaml": "new"})
	if !slices.Equal(known.Ancestors, []string{root}) {
		t.Errorf("after a forced push the ancestors are %s", known.Ancestors)
	}
}

func TestASubmoduleOrALargeFileCannotBeReadAndSpoilsNothingElse(t *testing.T) {
	dir := files{"a.yaml": "1", "large.yaml": strings.Repeat(" ", manifest.MaxFileSize+1)}.writeTo(t, t.TempDir())
	repository := testremote.NewRepository(t, dir)
	repository.Git("update-index", "--add", "--cacheinfo", "160000,"+repository.Commit()+",vendor")
	repository.Git("commit", "--message=submodule")
	for _, location := range []string{"http://" + testremote.Serve(t, repository.Handler()).Host + "/fleet.git", "file://" + repository.Path} {
		tree := newTestClient(t, "", Options{}).mustFetch(location, nil).Tree
		_, err := tree.ReadDir("vendor")
		wantError(t, err, "submodule")
		_, err = tree.Lstat("vendor/kustomization.yaml")
		wantError(t, err, "submodule")
		_, err = tree.Open("large.yaml")
		wantError(t, err, "32 MiB")
		_, err = fs.ReadFile(tree, "a.yaml")
		must(t, err)
	}
}

func TestSSHTrustsOnlyKnownHostsAndSaysWhatIsWrong(t *testing.T) {
	repository := testremote.NewRepository(t, files{"a.yaml": "1"}.writeTo(t, t.TempDir()))
	repository.Commit()
	server, stranger := testremote.NewSSHServer(t), testremote.NewKey(t)
	setEnv(t, "HOME="+t.TempDir(), "SSH_AUTH_SOCK=")
	for want, options := range map[string]Options{
		"is not known":    {SSHKeyFile: server.KeyFile},
		"has another key": {SSHKeyFile: server.KeyFile, KnownHostsFile: stranger.KnownAs(t, server.Host)},
		"refused the SSH": {SSHKeyFile: stranger.File, KnownHostsFile: server.KnownHostsFile},
		"is no private":   {SSHKeyFile: server.KnownHostsFile, KnownHostsFile: server.KnownHostsFile},
		"there is no SSH": {KnownHostsFile: server.KnownHostsFile},
	} {
		_, err := newTestClient(t, "", options).fetch(server.URL+repository.Path, nil)
		wantError(t, err, want)
	}

	// A path stays a path in the server's shell.
	client := newTestClient(t, "", Options{SSHKeyFile: server.KeyFile, KnownHostsFile: server.KnownHostsFile})
	odd := filepath.Join(t.TempDir(), "it's $(odd);.git")
	must(t, os.Rename(repository.Path, odd))
	wantFiles(t, client.mustFetch(server.URL+odd, nil), files{"a.yaml": "1"})
}

func TestAPackThatClaimsTooMuchIsRefusedBeforeItIsInflated(t *testing.T) {
	// One blob of 2^32 bytes, with no content.
	_, err := readPack(strings.NewReader("PACK\x00\x00\x00\x02\x00\x00\x00\x01\xb0\x80\x80\x80\x80\x01"))
	if !errors.Is(err, filetree.ErrSourceTooLarge) {
		t.Errorf("the error is %v", err)
	}
}

func FuzzPack(f *testing.F) {
	f.Add([]byte("PACK\x00\x00\x00\x02\x00\x00\x00\x01\x30\x78\x9c\x03\x00\x00\x00\x00\x01"), []byte("100644 a\x0001234567890123456789"))
	f.Fuzz(func(t *testing.T, pack, tree []byte) {
		_, _ = readPack(bytes.NewReader(pack))
		commit, top := plumbing.Hash{1}, plumbing.Hash{2}
		snapshot, err := checkOut(commit, nil, func(hash plumbing.Hash) (gitObject, error) {
			switch hash {
			case commit:
				return gitObject{kind: plumbing.CommitObject, data: []byte("tree " + top.String())}, nil
			case top:
				return gitObject{kind: plumbing.TreeObject, data: tree}, nil
			}
			return gitObject{kind: plumbing.BlobObject}, nil
		})
		if err != nil {
			return
		}
		for _, entry := range snapshot.Tree.Entries() {
			if !fs.ValidPath(entry.Name) {
				t.Errorf("the tree has %q", entry.Name)
			}
		}
	})
}
