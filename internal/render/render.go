// Package render is what all renderers share. A Renderer turns a part of a source into an
// Output, and does not know which source format has named that part. Packages plain, kustomize
// and charts hold the renderers.
//
// An Output is made in two steps, and each step is cached. The first step parses or builds.
// The second step, the completion, substitutes variables and marks sensitive fields. So a new
// value of a variable does not run kustomize again.
package render

import (
	"context"
	"fmt"
	"slices"

	"channeld.io/channeld/internal/render/remote"
	"channeld.io/channeld/pkg/channel/spec"
	"channeld.io/channeld/pkg/manifest"
)

// Renderer makes the objects of one file, kustomization or chart. Call it through Load.Render.
type Renderer interface {
	// Render reports faults in Output.Err, so that a fault breaks only one addon.
	Render(context.Context, *Load) *Output
}

// Output is the result of a Renderer. Loads share outputs through the cache, so only the
// renderer that is still making an Output may change it.
type Output struct {
	// Name is the file or the URL that messages name.
	Name    string
	Objects []*manifest.Object
	// Templates become objects in the completion, when the variables are known.
	Templates []Template
	Releases  []spec.Release
	Err       error
	Notices   []string
	// Annotations are the annotations of the kustomization or the Chart.yaml.
	Annotations Annotations

	// Hashes is set for a single file that could be read.
	Hashes Hashes
	// Unpinned is set for a download that no hash in the source vouches for.
	Unpinned bool
	// Built is set for a kustomization and for a chart.
	Built bool
	// EmptyFiles names the resource files of a kustomization that hold no object.
	EmptyFiles []string
	// Remotes lists the remote inputs that the output was made from.
	Remotes []remote.Need
	// Loading is set if the render is taking too long. The output is then from an earlier load, if there was one.
	Loading bool
	// WrittenDigest replaces the objects in the channel's Revision. It is set if the objects depend on
	// variables, sensitive values or a release, because they may then differ between clusters.
	WrittenDigest string

	// Parts holds the rendered objects of each part of a split overlay.
	Parts []*Output
	// PartName is the name of the addon that a part becomes.
	PartName string
	// PartsUnknown is set if the render has not got far enough to tell which parts there are.
	PartsUnknown bool

	// completion is nil if the output needs no completion, or has been completed.
	completion *completion
}

// Failed returns an Output that has only an error.
func Failed(name string, err error) *Output {
	return &Output{Name: name, Err: fmt.Errorf("%s: %w", name, err)}
}

// Render implements Renderer for a result that is already known.
func (o *Output) Render(context.Context, *Load) *Output { return o }

// size returns how many objects the output and its parts have so far.
func (o *Output) size() int {
	size := len(o.Objects)
	for _, part := range o.Parts {
		size += part.size()
	}
	return size
}

func (o *Output) hasError() bool {
	return o.Err != nil || slices.ContainsFunc(o.Parts, (*Output).hasError)
}
