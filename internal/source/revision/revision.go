// Package revision joins fetching and rendering: it turns a source into revisions,
// each all of one moment, that can later be asked whether they still stand.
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

// Revision is the outcome of one look at the source. It never changes.
type Revision struct {
	// Channel is what the source holds or, if Err is set, what it last held.
	// It is nil if the source has never been readable.
	Channel *channel.Channel
	// ID is the commit or an artifact's digest, else a digest of the content.
	ID string
	// Ancestors are some commits that ID contains, if the source is a git repository.
	Ancestors []string
	Err       error
	Location  source.Location
	// Found is set once there has been something at the location, be it broken.
	Found bool
	// Serial is greater for a later revision.
	Serial int
	// Edited is when the source was last seen to be edited in place, which may be
	// only one step of a longer change.
	Edited time.Time
	// Inputs is what it was rendered from.
	Inputs *source.Inputs

	seen time.Time
}

// Confirm returns nil if objects may be deleted for not being in the revision. It
// compares the inputs, and renders nothing.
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

// addsNothingTo reports whether the revision is no news after another. That a part
// of the source is slow to load is none, as long as the rest is as it was.
func (r *Revision) addsNothingTo(previous *Revision) bool {
	if r.ID != previous.ID || r.digest() != previous.digest() || fmt.Sprint(r.Err) != fmt.Sprint(previous.Err) || r.Found != previous.Found {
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
