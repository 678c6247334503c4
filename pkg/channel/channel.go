// Package channel reads a source as a set of addons, each with its objects and its settings.
//
// A source is a directory of manifests, a directory or file in kOps' format (kind: Addons), a
// kustomization, a Helm chart, a single manifest, or a .tar.gz of a directory. An addon that fails
// to load carries its own error, and does not break any other addon.
//
// A source may have 1,000 addons, 50,000 objects and 256 MiB of files.
package channel

import (
	"errors"

	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/pkg/channel/spec"
	"channeld.io/channeld/pkg/manifest"
	"channeld.io/channeld/pkg/pruner"
)

// PruneSpec says where an addon's leftover objects may be.
type PruneSpec = pruner.PruneSpec

// Channel is one revision of a source. Do not change a Channel, because loads that share a Cache
// also share objects.
type Channel struct {
	// Name is the channel file's metadata.name, if there is one.
	Name string
	// File is the name of the channel file, if the source is in kOps' format.
	File string
	// Addons are sorted by name.
	Addons []*Addon
	// Notices report things that are not errors but may be mistakes, such as a skipped file.
	Notices []string
	// Digest changes with anything that could change what channeld does to a cluster.
	Digest string
	// Revision is a digest of the source as it is written, so it is the same for every cluster.
	// It does not depend on any value that was decrypted, generated or substituted.
	Revision string
	// Unsettled is set if an addon is broken for a reason outside the source, so that another
	// load may succeed although the source has not changed.
	Unsettled bool
	// Incomplete is set if the source may have more addons than Addons. This happens when the whole
	// source is one kustomization, and its first build is still running or has failed before
	// it has listed its parts. An addon that is missing from Addons has then not left the source.
	Incomplete bool

	Form spec.Form
	// Unpinned is set if a manifest has come from a URL, and no manifestHash ties the manifest to
	// this revision of the channel file.
	Unpinned bool

	// These are the paths that are in the source but give no objects; see EmptyOrigin.
	emptyFiles, emptyDirs, ignored sets.Set[string]
}

// Addon is a named set of objects.
type Addon struct {
	Name string
	// Label is Name in the form that the channeld.io/addon label holds.
	Label string
	// Objects is empty if Err or Skipped is set. It includes objects that are not to be applied;
	// see [manifest.Object.Skip].
	Objects []*manifest.Object
	// Content is a digest of Objects. It does not change when an object moves to another file.
	Content string
	// Err joins everything that is wrong with the addon.
	Err error
	// Skipped says why no entry of the addon applies to this cluster.
	Skipped string
	// Loading is set if a download or a build for the addon is taking too long; see Cache.SetTimeout.
	// That part of the addon is then as the previous load had it.
	Loading bool
	// Unreachable says why remote inputs of the addon cannot be fetched now. Their last good copies
	// are used, so Objects can be applied, but may be out of date.
	Unreachable []string
	Form        spec.Form

	spec.Settings
	// Releases holds a release for each chart of the addon, even if the addon is broken.
	Releases []spec.Release
}

// Err joins the errors of all addons.
func (c *Channel) Err() error {
	var errs []error
	for _, addon := range c.Addons {
		errs = append(errs, addon.Err)
	}
	return errors.Join(errs...)
}
