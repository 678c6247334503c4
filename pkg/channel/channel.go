// Package channel reads a tree of files as a set of addons, each with its
// objects and its PruneSpec.
//
// A tree is a directory of manifests, a directory or file in kOps' kind: Addons
// format, a kustomization, a Helm chart, one manifest, or a .tar.gz of a directory. An addon
// that does not load carries its own error and spoils no other.
package channel

import (
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/pkg/channel/spec"
	"channeld.io/channeld/pkg/manifest"
	"channeld.io/channeld/pkg/pruner"
)

// The limits on a source. A file may have [manifest.MaxFileSize] bytes.
const (
	MaxObjects = 50_000
	MaxAddons  = 1_000
)

// The errors for input past a limit.
var (
	ErrTooManyObjects = fmt.Errorf("the source has more than the limit of %d objects", MaxObjects)
	ErrTooManyAddons  = fmt.Errorf("the source has more than the limit of %d addons", MaxAddons)
)

// PruneSpec says where an addon's leftovers may be.
type PruneSpec = pruner.PruneSpec

// Channel is one revision of a source. Treat it as read-only: loads that share
// a Cache share its objects.
type Channel struct {
	// Name is the channel file's metadata.name, if there is one.
	Name string
	// File is the name of the channel file, if the source is in kOps' format.
	File string
	// Addons are sorted by name.
	Addons []*Addon
	// Notices tell of what is no error and may be a mistake, such as a skipped file.
	Notices []string
	// Digest changes with anything that could change what a pass does.
	Digest string
	// Revision is a digest of the source as it is written, and so the same for every
	// cluster. Nothing goes into it that was decrypted, drawn or substituted.
	Revision string
	// Unsettled is set if an addon is broken for a reason outside the source, so that
	// another load may do better.
	Unsettled bool

	// Incomplete is set if the source may have more addons than Addons, because the
	// kustomization that names them has not been built yet, or does not build.
	Incomplete bool

	Form spec.Form
	// Unpinned is set if a manifest came from a URL with no manifestHash to tie it
	// to this revision of the channel file.
	Unpinned bool

	// ignored is what was not read.
	emptyFiles, emptyDirs, ignored sets.Set[string]
}

// Addon is a named set of objects.
type Addon struct {
	Name string
	// Label is Name as the channeld.io/addon label holds it.
	Label string
	// Objects is empty if Err is set or the addon is Skipped. It includes those
	// that are not to be applied; see [manifest.Object.Skip].
	Objects []*manifest.Object
	// Content changes when the objects do, wherever they are written.
	Content string
	// Err joins everything that is wrong with the addon.
	Err error
	// Skipped says why no entry of the addon applies to this cluster.
	Skipped string
	// Loading is set if part of the addon is as the last load had it, because it
	// takes too long; see Cache.SetTimeout.
	Loading bool
	// Unreachable says why remote inputs of the addon cannot be fetched now. Their last
	// good copies stand in, so Objects may be applied, and may be out of date.
	Unreachable []string
	Form        spec.Form

	spec.Settings
	// Releases are those of its charts, also if it is broken.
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
