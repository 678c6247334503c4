package fetch

import (
	"crypto/sha256"
	"encoding/hex"
	"time"

	"channeld.io/channeld/internal/source/fetch/git/pack"
	"channeld.io/channeld/internal/source/filetree"
	"channeld.io/channeld/pkg/channel"
)

// Snapshot is what was at an address at one moment. It never changes after a Fetcher has returned it.
type Snapshot struct {
	channel.Remote
	// Tree is the same tree as Remote.Files, as a type that can list its entries.
	Tree *filetree.Tree
	// Ancestors are commits that the Revision contains, the nearest first.
	Ancestors []string
	Freshness Freshness
	// Uploaded is when the newest file under a bucket's prefix was uploaded. It is zero for other addresses.
	Uploaded time.Time

	Baseline
}

// Baseline lets the next fetch of the same address ask only for what has changed. Only Fetchers use it.
type Baseline struct {
	// ETag is the ETag of a single file.
	ETag string
	// ETags holds the ETag of each file under a bucket's prefix.
	ETags map[string]string
	// GitRef is the hash that the git ref pointed to: a commit, or an annotated tag.
	GitRef string
	// GitObjects are the objects of the commit's tree.
	GitObjects pack.Objects
}

// FileSnapshot returns the snapshot of a single file. Its Revision is the file's SHA-256.
func FileSnapshot(data []byte) *Snapshot {
	sum := sha256.Sum256(data)
	return &Snapshot{Remote: channel.Remote{Data: data, Revision: hex.EncodeToString(sum[:])}}
}

// TreeSnapshot returns the snapshot of a tree of files.
func TreeSnapshot(entries []filetree.Entry, revision string) (*Snapshot, error) {
	tree, err := filetree.New(entries)
	return &Snapshot{Remote: channel.Remote{Files: tree, Revision: revision}, Tree: tree}, err
}
