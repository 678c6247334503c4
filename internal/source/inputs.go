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

// Inputs is all that one look has seen of a source. It tells whether that was of
// one revision, whether it still stands, and what to watch.
type Inputs struct {
	// Local files are keyed by absolute path. A nil FileInfo is one that was not there.
	files    map[string]fs.FileInfo
	contents map[string]digest
	listings map[string][]string
	links    map[string]string
	// torn is a path that differed between two looks, or was being written.
	torn string
	root string

	downloads map[string]download
	remotes   *remotes
}

// download is what a look has found at an address.
type download struct {
	request fetch.Request
	// fixed is set if nothing else can ever be there.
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

// Moved returns a local path that is no longer as it was seen, or "". It reads no file.
func (in *Inputs) Moved() string {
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
	// Links come last: an old tree is taken apart only after its link has moved.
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
	return os.SameFile(a, b) && a.Mode() == b.Mode() && (a.IsDir() || a.Size() == b.Size() && a.ModTime().Equal(b.ModTime()))
}

// Equal reports whether two looks saw the very same.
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

// EditedInPlace reports whether local files, or those under a bucket's prefix, have changed
// since an earlier look, other than by the swap of a link. Such a change may be one of many.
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

// DownloadFailed reports whether trying again could help though no file changes.
func (in *Inputs) DownloadFailed() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(in.downloads)), func(d download) bool { return d.failed })
}

var worktree = regexp.MustCompile(`(?:^|/)\.worktrees/([0-9a-f]{40,64})$`)

// Commit returns the commit that git-sync's link named, if just one was followed.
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
