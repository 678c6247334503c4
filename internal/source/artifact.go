package source

import (
	"context"
	"io/fs"

	"channeld.io/channeld/internal/source/fetch"
	"channeld.io/channeld/pkg/address"
	"channeld.io/channeld/pkg/channel"
)

// Artifact is the files of a source. It notes all that is read through it, and
// Inputs returns that.
type Artifact struct {
	// Files holds a local source, at Path.
	Files fs.FS
	Path  string
	// Address is where a remote source is, and Snapshot what was there.
	Address  address.Address
	Snapshot *fetch.Snapshot

	recorder *recorder
	remotes  *remotes
}

// Get is channel.Options.Fetch. If it takes too long, the error is spec.ErrStillLoading.
func (a *Artifact) Get(ctx context.Context, need channel.Need) (*channel.Remote, error) {
	snapshot, err := a.remotes.get(ctx, need)
	a.recorder.noteDownload(download{request: fetch.Request{Address: need.Address}, fixed: isFixed(need, snapshot)}.of(snapshot, err))
	if snapshot == nil {
		return nil, err
	}
	return &snapshot.Remote, err
}

// Local returns this machine's files, for those that a source of any scheme is read with.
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
