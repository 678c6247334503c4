// Package revision joins fetching and rendering. It turns a source into revisions. All the files of a revision are
// from one moment, and a revision can later check that the source still has those files.
package revision

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"channeld.io/channeld/internal/source"
	"channeld.io/channeld/pkg/channel"
)

// ErrEmpty is for a source that declares nothing.
var ErrEmpty = errors.New("the source holds no objects: manifests end in .yaml, .yml or .json")

// Revision is the result of one poll of the source. It never changes.
type Revision struct {
	// Channel is the rendered source. If Err is set, Channel is from the last revision that had no error. It is nil
	// if the source has never been readable.
	Channel *channel.Channel
	// ID is the commit, or the digest of an artifact, or else a digest of the content.
	ID string
	// Ancestors are some commits that ID contains, if the source is a git repository.
	Ancestors []string
	Err       error
	Location  source.Location
	// Found is set once anything has existed at the location, even if it was broken.
	Found bool
	// Serial is greater for a later revision.
	Serial int
	// Edited is when the source was last seen to be edited in place, which may be
	// only one step of a longer change.
	Edited time.Time
	// Inputs records the files and downloads that the revision was rendered from.
	Inputs *source.Inputs

	seen time.Time
}

// Confirm returns nil if it is safe to delete objects because the revision lacks them. It reads the inputs again,
// and renders nothing.
func (r *Revision) Confirm(ctx context.Context) *source.Unsettled {
	if addon := r.loading(); addon != nil {
		return &source.Unsettled{Reason: "is deleted once addon " + addon.Name + " has been fetched and built"}
	}
	var unpinnedSince time.Time
	if r.Channel != nil && r.Channel.Unpinned {
		unpinnedSince = r.seen
	}
	return r.Inputs.Confirm(ctx, unpinnedSince)
}

func (r *Revision) loading() *channel.Addon {
	if r.Channel == nil {
		return nil
	}
	if at := slices.IndexFunc(r.Channel.Addons, func(a *channel.Addon) bool { return a.Loading }); at >= 0 {
		return r.Channel.Addons[at]
	}
	return nil
}

// addsNothingTo reports whether the revision can be dropped in favour of the previous revision. An addon that is
// slow to load does not make a revision new, as long as everything else is unchanged.
func (r *Revision) addsNothingTo(previous *Revision) bool {
	sameContent := r.ID == previous.ID && r.digest() == previous.digest()
	if !sameContent || fmt.Sprint(r.Err) != fmt.Sprint(previous.Err) || r.Found != previous.Found {
		return false
	}
	return r.loading() != nil || previous.loading() == nil && r.Inputs.Equal(previous.Inputs)
}

func (r *Revision) digest() string {
	if r.Channel == nil {
		return ""
	}
	return r.Channel.Digest
}
