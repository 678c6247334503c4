// Package format recognizes how a source is laid out, and lists the source's addons. Every
// format gives the same description of an addon: a name, settings, and the renderers of its objects.
//
// To add a format, implement Format and recognize it in Detector.
package format

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"channeld.io/channeld/internal/render"
	"channeld.io/channeld/internal/render/remote"
	"channeld.io/channeld/pkg/channel/spec"
	"channeld.io/channeld/pkg/manifest"
	"channeld.io/channeld/pkg/pruner"
)

// MaxAddons is the limit on the addons of a source.
const MaxAddons = 1_000

// ErrTooManyAddons is the error for a source that is over MaxAddons.
var ErrTooManyAddons = fmt.Errorf("the source has more than the limit of %d addons", MaxAddons)

// Format is one source in one layout.
type Format interface {
	// Describe lists the source's addons. An error means that nothing is known about the source.
	// A fault of a single addon is reported in Addon.Err instead.
	Describe(context.Context) (*Description, error)
}

// Description is what a Format says about a source.
type Description struct {
	// Name is the name that the source gives its channel, if any.
	Name string
	// File is the name of the channel file, if there is one.
	File   string
	Form   spec.Form
	Addons []*Addon
	// Incomplete is set if the source may have more addons than Addons.
	Incomplete bool
}

// Addon describes one addon before it is rendered.
type Addon struct {
	Name     string
	Settings spec.Settings
	// Renderers make the addon's objects, in this order.
	Renderers []render.Renderer
	// Remotes lists the remote inputs that the format has fetched for the addon.
	Remotes []remote.Need
	// Err is a fault in what the source says about the addon.
	Err error
	// Skipped says why the addon does not apply to this cluster.
	Skipped string

	// Overridden is set if another Addon with the same name is used instead. Only the errors of an
	// overridden Addon count: they fail that other Addon, because the broken one may be the intended one.
	Overridden bool
	// OmitIfEmpty is set for an addon that exists only if it has objects or an error.
	OmitIfEmpty bool
	// NoNamespaceNotice, if set, returns a notice about the addon's first object that names no namespace.
	NoNamespaceNotice func(*manifest.Object) string
}

// newAddon returns an addon for a format in which the source has no place to configure pruning.
func newAddon(name string, renderers ...render.Renderer) *Addon {
	return &Addon{Name: name, Settings: spec.Settings{Prune: &pruner.PruneSpec{Auto: true}}, Renderers: renderers}
}

// FinalSettings returns the addon's settings together with the settings that annotations give.
// outputs are the results of the addon's Renderers.
func (a *Addon) FinalSettings(outputs []*render.Output) (spec.Settings, error) {
	settings := a.Settings
	var errs []error
	take := func(at manifest.Position, annotations map[string]string) {
		if err := settings.TakeAnnotations(annotations); err != nil {
			errs = append(errs, at.Errorf("%w", err))
		}
	}
	for _, output := range outputs {
		take(manifest.Position{File: output.Name}, output.Annotations)
		for _, object := range output.Objects {
			take(object.Position, object.Annotations)
		}
	}
	slices.Sort(settings.DependsOn)
	settings.DependsOn = slices.Compact(settings.DependsOn)
	if settings.KOps != nil && len(outputs) == 1 {
		settings.KOps = withHashes(*settings.KOps, outputs[0].Hashes)
	}
	return settings, errors.Join(errs...)
}
