package format

import (
	"context"
	"fmt"

	"channeld.io/channeld/internal/render"
	"channeld.io/channeld/internal/render/files"
	"channeld.io/channeld/pkg/channel/spec"
)

// directory is the format in which each file and each folder at the top of the source is an addon.
type directory struct {
	walker  *walker
	listing listing
}

func (d directory) Describe(context.Context) (*Description, error) {
	description := &Description{Form: spec.FormFiles}
	byName, pathOf := map[string]*Addon{}, map[string]string{}
	for _, e := range d.listing.entries {
		name := e.place.Shown
		if !e.place.Mode.IsDir() {
			name = files.Stem(name)
		}
		if other := byName[name]; other != nil {
			other.Err = fmt.Errorf("%s and %s are both addon %q: rename one", pathOf[name], e.place.Shown, name)
			continue
		}
		addon := newAddon(name, d.walker.walk(e, d.listing.ignore, []string{d.listing.dir.Real})...)
		byName[name], pathOf[name] = addon, e.place.Shown
		description.Addons = append(description.Addons, addon)
		if len(description.Addons) > MaxAddons {
			return nil, ErrTooManyAddons
		}
	}
	return description, nil
}

// singleAddon is the format of a source that is one manifest or one chart.
type singleAddon struct {
	name     string
	form     spec.Form
	renderer render.Renderer
}

func (s singleAddon) Describe(context.Context) (*Description, error) {
	return &Description{Form: s.form, Addons: []*Addon{newAddon(s.name, s.renderer)}}, nil
}
