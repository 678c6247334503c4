package format

import (
	"context"

	"channeld.io/channeld/internal/render"
	"channeld.io/channeld/internal/render/kustomize"
	"channeld.io/channeld/pkg/channel/spec"
)

// overlay is the format of a source that is one kustomization. The source is one addon. If the
// kustomization is split, each part is an addon too.
type overlay struct {
	load *render.Load
	// name is the name of the source.
	name          string
	kustomization kustomize.Kustomization
}

// Describe builds the kustomization, because only the build can tell which parts there are.
func (o overlay) Describe(ctx context.Context) (*Description, error) {
	o.kustomization.MaySplit, o.kustomization.Addon = true, o.name
	built := o.load.Render(ctx, o.kustomization)
	main := newAddon(o.name, built)
	addons := []*Addon{main}
	for _, part := range built.Parts {
		output := *part
		output.Loading = built.Loading
		if part.PartName == o.name {
			main.Renderers = append(main.Renderers, &output) // The part's error reports the clash of names.
		} else {
			addons = append(addons, newAddon(part.PartName, &output))
		}
	}
	main.OmitIfEmpty = len(addons) > 1
	return &Description{Form: spec.FormBuilt, Addons: addons, Incomplete: built.PartsUnknown}, nil
}
