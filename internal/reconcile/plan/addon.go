package plan

import (
	"errors"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/pkg/channel"
	"channeld.io/channeld/pkg/channel/spec"
	"channeld.io/channeld/pkg/manifest"
)

// Addon is an addon with the objects that it is the first to declare.
type Addon struct {
	*channel.Addon
	Objects []*Object
	Scope   live.Scope
	// Releases hides the field of the same name in channel.Addon. It is empty if the addon is not usable.
	Releases []*Release

	versions    map[schema.GroupKind]string
	definitions map[schema.GroupKind]*Object
}

// Object is a declared object, named as the cluster will name it.
type Object struct {
	channel.Declaration
	Marks manifest.Marks
}

// LookedUp returns the spec.ContentDigest that the object had when its own chart read it, or "".
func (o *Object) LookedUp() string {
	for _, release := range o.Addon.Releases {
		if release.Key == o.Release {
			return release.LookedUp[o.ID]
		}
	}
	return ""
}

// Usable reports whether the addon has loaded, and is meant for this cluster.
func (a *Addon) Usable() bool { return a.Err == nil && a.Skipped == "" }

// NotYetLoaded reports whether all that is wrong with the addon is that it takes long to load.
func (a *Addon) NotYetLoaded() bool { return errors.Is(a.Err, spec.ErrStillLoading) }

// NeedsFollowUp reports whether the addon is an entry of a channel file for which the kOps annotation and the marks on
// the nodes still have to be updated.
func (a *Addon) NeedsFollowUp(recorded *record.Addon) bool {
	return a.KOps != nil && a.KOpsEntry() != recorded.KOps
}

// KOpsEntry returns a digest of the addon's entry in the channel file. When the digest changes, the kOps annotation
// and the marks on the nodes have to be updated.
func (a *Addon) KOpsEntry() string {
	return manifest.Hash(a.Content, a.KOps.Namespace, a.KOps.ID, a.KOps.ManifestHash)[:16]
}
