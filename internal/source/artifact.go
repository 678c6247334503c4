package source

import (
	"context"
	"io/fs"

	"channeld.io/channeld/internal/source/fetch"
	"channeld.io/channeld/pkg/address"
	"channeld.io/channeld/pkg/channel"
)

// Artifact gives access to the files of a source for one poll. It records everything that is read through it; see
// Inputs.
type Artifact struct {
	// Files holds a local source, at Path.
	Files fs.FS
	Path  string
	// Address is the address of a remote source, and Snapshot is its content.
	Address  address.Address
	Snapshot *fetch.Snapshot

	recorder *recorder
	remotes  *remotes
}

// Get implements channel.Options.Fetch. If the fetch takes longer than the timeout, the error is
// spec.ErrStillLoading.
func (a *Artifact) Get(ctx context.Context, need channel.Need) (*channel.Remote, error) {
	snapshot, err := a.remotes.get(ctx, need)
	d := download{request: fetch.Request{Address: need.Address}, fixed: isFixed(need, snapshot)}
	a.recorder.noteDownload(d.of(snapshot, err))
	if snapshot == nil {
		return nil, err
	}
	return &snapshot.Remote, err
}

// Local returns the file system of this machine. It is for local files that are read along with any source, such as
// a file of variables.
func (a *Artifact) Local() fs.FS { return a.recorder }

// Inputs returns what has been read so far.
func (a *Artifact) Inputs() *Inputs {
	inputs := a.recorder.snapshot()
	inputs.remotes = a.remotes
	if a.Files != nil {
		inputs.root = absolute(a.Path)
	}
	return inputs
}

// Name returns the commit or the digest that a remote source is known by, or "".
func (a *Artifact) Name() string {
	if a.Snapshot != nil && (a.Address.Kind == address.Git || a.Address.Kind == address.OCI) {
		return a.Snapshot.Revision
	}
	return ""
}
