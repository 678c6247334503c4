package source

import (
	"crypto/sha256"
	"io/fs"
	"maps"
	"os"
	"regexp"
	"slices"
	"time"

	"channeld.io/channeld/internal/source/fetch"
)

type digest = [sha256.Size]byte

// Inputs records everything that one poll has read of a source. It tells whether all of that was from one revision,
// whether it has changed since, and what to watch.
type Inputs struct {
	// Local files are keyed by their absolute paths. A nil FileInfo means that the file did not exist.
	files    map[string]fs.FileInfo
	contents map[string]digest
	listings map[string][]string
	links    map[string]string
	// torn is a path that changed, or was being written, while the poll read it.
	torn string
	root string

	downloads map[string]download
	remotes   *remotes
}

// download is what a poll has found at an address.
type download struct {
	request fetch.Request
	// fixed is set if the content at the address can never change.
	fixed     bool
	revision  string
	failed    bool
	freshness fetch.Freshness
	uploaded  time.Time
}

// of returns the download with its outcome. snapshot may be nil.
func (d download) of(snapshot *fetch.Snapshot, err error) download {
	d.failed = err != nil
	if snapshot != nil {
		d.revision, d.freshness, d.uploaded = snapshot.Revision, snapshot.Freshness, snapshot.Uploaded
	}
	return d
}

// ChangedPath returns a local path that has changed since the poll, or "". It compares metadata and reads no file.
func (in *Inputs) ChangedPath() string {
	if in.torn != "" {
		return in.torn
	}
	for name, before := range in.listings {
		if entries, _ := os.ReadDir(name); !slices.Equal(before, visibleNames(entries)) {
			return name
		}
	}
	for name, before := range in.files {
		if now, _ := os.Lstat(name); !same(before, now) {
			return name
		}
	}
	// Links are checked last, because a tool such as git-sync removes an old tree only after it has moved the link.
	for name, before := range in.links {
		if now, _ := os.Readlink(name); now != before {
			return name
		}
	}
	return ""
}

func same(a, b fs.FileInfo) bool {
	if a == nil || b == nil {
		return a == nil && b == nil
	}
	sameContent := a.IsDir() || a.Size() == b.Size() && a.ModTime().Equal(b.ModTime())
	return os.SameFile(a, b) && a.Mode() == b.Mode() && sameContent
}

// Equal reports whether two polls have read exactly the same.
func (in *Inputs) Equal(other *Inputs) bool {
	sameDownload := func(a, b download) bool { return a.revision == b.revision && a.failed == b.failed }
	return in.sameFiles(other) && maps.EqualFunc(in.downloads, other.downloads, sameDownload)
}

func (in *Inputs) sameFiles(other *Inputs) bool {
	return maps.Equal(in.links, other.links) &&
		maps.Equal(in.contents, other.contents) &&
		maps.EqualFunc(in.files, other.files, same) &&
		maps.EqualFunc(in.listings, other.listings, slices.Equal)
}

// EditedInPlace reports whether local files, or the files under a bucket's prefix, have changed since an earlier
// poll. Such an edit may be one of several that belong together. The swap of a symbolic link does not count,
// because it changes all files at once.
func (in *Inputs) EditedInPlace(earlier *Inputs) bool {
	for key, now := range in.downloads {
		if !now.uploaded.IsZero() && now.revision != earlier.downloads[key].revision {
			return true
		}
	}
	for name, target := range in.links {
		if before, known := earlier.links[name]; known && before != target {
			return false
		}
	}
	return in.Commit() == "" && !in.sameFiles(earlier)
}

// DownloadFailed reports whether any fetch has failed. Another poll may then succeed even if no file changes.
func (in *Inputs) DownloadFailed() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(in.downloads)), func(d download) bool { return d.failed })
}

var worktree = regexp.MustCompile(`(?:^|/)\.worktrees/([0-9a-f]{40,64})$`)

// Commit returns the commit that git-sync's link points to. It returns "" unless the poll has followed links to
// exactly one commit.
func (in *Inputs) Commit() string {
	commit := ""
	for _, target := range in.links {
		if match := worktree.FindStringSubmatch(target); match != nil {
			if commit != "" && commit != match[1] {
				return ""
			}
			commit = match[1]
		}
	}
	return commit
}
