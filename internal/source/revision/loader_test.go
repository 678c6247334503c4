package revision_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"channeld.io/channeld/internal/source"
	"channeld.io/channeld/internal/source/revision"
)

const configMap = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}"

func named(name string) string { return strings.Replace(configMap, "name: a", "name: "+name, 1) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// write gives the file an older date, so that no test depends on whether the system can detect writers.
func write(t *testing.T, name, text string) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(name), 0o750))
	must(t, os.WriteFile(name, []byte(text), 0o600))
	backdate(t, name)
}

var aMinuteAgo = time.Now().Add(-time.Minute)

func backdate(t *testing.T, name string) {
	t.Helper()
	must(t, os.Chtimes(name, aMinuteAgo, aMinuteAgo))
}

func tempFile(t *testing.T, text string) string {
	name := filepath.Join(t.TempDir(), "file")
	write(t, name, text)
	return name
}

// swap points a link at a target in one step.
func swap(link, target string) error {
	return errors.Join(os.Symlink(target, link+".new"), os.Rename(link+".new", link))
}

func open(t *testing.T, location string, options source.Options) *revision.Loader {
	t.Helper()
	l, err := revision.NewLoader(location, revision.Options{Source: options})
	must(t, err)
	return l
}

// load returns a revision with nothing wrong.
func load(t *testing.T, l *revision.Loader) *revision.Revision {
	t.Helper()
	r := l.Load(t.Context(), source.Poll)
	must(t, r.Err)
	must(t, r.Channel.Err())
	return r
}

// problem returns all that is wrong with a fresh revision.
func problem(t *testing.T, l *revision.Loader) string {
	r := l.Load(t.Context(), source.Poll)
	if r.Err != nil {
		return r.Err.Error()
	}
	if err := r.Channel.Err(); err != nil {
		return err.Error()
	}
	return ""
}

func TestARevisionLastsUntilThereIsNews(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "source")
	l := open(t, dir, source.Options{})
	r := l.Load(t.Context(), source.Poll)
	if r.Found || r.Channel != nil || !strings.Contains(fmt.Sprint(r.Err), "does not exist") {
		t.Errorf("before the source exists: %+v", r)
	}
	write(t, dir+"/a.yaml", configMap)
	first := load(t, l)
	write(t, dir+"/.a.yaml.swp", "")
	if again := load(t, l); again != first {
		t.Errorf("an editor's swap file made the revision %+v", again)
	}
	write(t, dir+"/a.yaml", named("changed"))
	second := load(t, l)
	if second.ID == first.ID || second.Serial <= first.Serial || second.Edited.Equal(first.Edited) {
		t.Errorf("an edit turned %+v into %+v", first, second)
	}
	must(t, os.RemoveAll(dir))
	r = l.Load(t.Context(), source.Poll)
	if r.Err == nil || !r.Found || r.Channel != second.Channel || r.ID != second.ID {
		t.Errorf("once the source is gone: %+v", r)
	}
}

func TestASwappedLinkIsACommitAndNoEdit(t *testing.T) {
	dir := t.TempDir()
	l := open(t, dir+"/current", source.Options{})
	for _, commit := range []string{strings.Repeat("a", 40), strings.Repeat("b", 40)} {
		write(t, dir+"/.worktrees/"+commit+"/a.yaml", named(commit))
		must(t, swap(dir+"/current", ".worktrees/"+commit))
		if r := load(t, l); r.ID != commit || !r.Edited.IsZero() {
			t.Errorf("commit %s gives %+v", commit, r)
		}
	}
}

func TestALinkThatIsSwappedInMidLoadMixesNoRevisions(t *testing.T) {
	dir := t.TempDir()
	// This manifest is asked for after the channel file has been read.
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		if target, _ := os.Readlink(dir + "/current"); target == "old" {
			_ = swap(dir+"/current", "new") // if it fails, so does the test
		}
	}))
	defer server.Close()
	for _, version := range []string{"old", "new"} {
		entry := fmt.Sprintf("{name: %s, manifest: ../current/a.yaml}, {name: remote, manifest: %q}", version, server.URL)
		write(t, dir+"/"+version+"/channel.yaml", "{kind: Addons, spec: {addons: ["+entry+"]}}")
		write(t, dir+"/"+version+"/a.yaml", named(version))
	}
	must(t, swap(dir+"/current", "old"))
	l, err := revision.NewLoader(dir+"/current", revision.Options{})
	must(t, err)
	if addon := load(t, l).Channel.Addons[0]; addon.Name != "new" || addon.Objects[0].Name != "new" {
		t.Errorf("the %s channel file came with the %s manifest", addon.Name, addon.Objects[0].Name)
	}
}

func TestARevisionIsConfirmedOnlyWhileItsFilesStand(t *testing.T) {
	for name, test := range map[string]struct {
		file, text string
		changed    bool
	}{
		"a hidden file is added":             {".swp", "", false},
		"a file is added":                    {"web/b.yaml", configMap, true},
		"an ignore file is added":            {".channeldignore", "web", true},
		"a file is emptied":                  {"web/a.yaml", "", true},
		"an edit keeps the size and the age": {"web/a.yaml", named("b"), true},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			write(t, dir+"/web/a.yaml", configMap)
			r := load(t, open(t, dir, source.Options{}))
			write(t, dir+"/"+test.file, test.text)
			if got := r.Confirm(t.Context()); (got != nil) != test.changed || test.changed && !got.Changed {
				t.Errorf("got %+v", got)
			}
		})
	}
}

func TestNothingIsDeletedWhileGitHasStoppedMidway(t *testing.T) {
	for name, test := range map[string]struct{ pointer, file, want string }{
		"a rebase":           {"", "repo/.git/rebase-merge/done", "git rebase"},
		"a rebase by patch":  {"", "repo/.git/rebase-apply/next", "git rebase"},
		"a merge":            {"", "repo/.git/MERGE_HEAD", "git merge"},
		"a bisect":           {"", "repo/.git/BISECT_LOG", "git bisect"},
		"a cherry-pick":      {"", "repo/.git/CHERRY_PICK_HEAD", "git cherry-pick"},
		"a revert":           {"", "repo/.git/REVERT_HEAD", "git revert"},
		"a linked work tree": {"gitdir: TOP/main/worktrees/a\n", "main/worktrees/a/MERGE_HEAD", "git merge"},
		"a submodule":        {"gitdir: ../modules/a\n", "modules/a/MERGE_HEAD", "git merge"},
		"around a submodule": {"gitdir: ../.git/modules/a\n", ".git/MERGE_HEAD", "git merge"},
		"one that has ended": {"", "repo/.git/ORIG_HEAD", ""},
		"another work tree":  {"", "repo/.git/worktrees/a/MERGE_HEAD", ""},
	} {
		t.Run(name, func(t *testing.T) {
			top := t.TempDir()
			write(t, top+"/repo/addons/a.yaml", configMap)
			write(t, top+"/"+test.file, "")
			if test.pointer != "" {
				write(t, top+"/repo/.git", strings.Replace(test.pointer, "TOP", top, 1))
			}
			must(t, os.Symlink("repo/addons", top+"/link"))
			got := load(t, open(t, top+"/link", source.Options{})).Confirm(t.Context())
			saysWhy := got != nil && got.NeedsPerson && strings.Contains(got.Reason, test.want)
			if test.want == "" && got != nil || test.want != "" && !saysWhy {
				t.Errorf("got %+v, want %q", got, test.want)
			}
		})
	}
}

func TestAFileThatIsLeftOpenForWritingIsAppliedButHoldsDeletes(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux tells")
	}
	name := filepath.Join(t.TempDir(), "a.yaml")
	write(t, name, configMap)
	writer, err := os.OpenFile(name, os.O_WRONLY, 0)
	must(t, err)
	r := load(t, open(t, name, source.Options{}))
	if got := r.Confirm(t.Context()); got == nil || !strings.Contains(got.Reason, "open for writing") {
		t.Errorf("while it is open: %+v", got)
	}
	must(t, writer.Close())
	if got := r.Confirm(t.Context()); got != nil {
		t.Errorf("once it is closed: %+v", got)
	}
}

func TestAnUnreadableFileIsAnErrorAndNoAbsence(t *testing.T) {
	for name, spoil := range map[string]func(t *testing.T, file string){
		"a link that leads nowhere": func(t *testing.T, file string) { must(t, os.Symlink("nowhere", file)) },
		"no permission": func(t *testing.T, file string) {
			if os.Geteuid() == 0 {
				t.Skip("root may read any file")
			}
			must(t, os.WriteFile(file, []byte(configMap), 0))
		},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			spoil(t, dir+"/a.yaml")
			if got := problem(t, open(t, dir, source.Options{})); !strings.HasPrefix(got, "a.yaml: ") {
				t.Errorf("got %q", got)
			}
		})
	}
}

func TestWatchingSurvivesTheSourceBeingReplaced(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "not", "yet")
	l := open(t, dir, source.Options{})
	var w source.Watcher
	defer w.Close()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	// Each load comes after a wait that only the watcher can end.
	awaitAddons := func(count int) {
		t.Helper()
		for {
			w.Await(ctx, l.Inputs(), time.Hour)
			must(t, ctx.Err())
			if r := l.Load(ctx, source.Poll); r.Err == nil && len(r.Channel.Addons) == count {
				w.Await(ctx, l.Inputs(), 0)
				return
			}
		}
	}
	l.Load(ctx, source.Poll)
	for _, count := range []int{1, 3} {
		must(t, os.RemoveAll(dir))
		for i := range count {
			write(t, fmt.Sprintf("%s/%d.yaml", dir, i), configMap)
		}
		awaitAddons(count)
		write(t, dir+"/more.yaml", configMap)
		awaitAddons(count + 1)
	}
}
