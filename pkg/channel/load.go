package channel

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"path"

	"channeld.io/channeld/internal/base/parallel"
	"channeld.io/channeld/internal/render"
	"channeld.io/channeld/internal/render/files"
	"channeld.io/channeld/internal/render/format"
	"channeld.io/channeld/internal/render/remote"
	"channeld.io/channeld/internal/source/filetree"
	"channeld.io/channeld/pkg/address"
)

// Load reads the directory or file root of fsys. Symbolic links are followed through
// [fs.ReadLinkFS], and an absolute link starts at the top of fsys. Links and kustomize bases may
// lead outside root, but not outside fsys.
//
// An error means that nothing is known about the source. For the faults of one addon, see [Addon.Err].
func Load(ctx context.Context, fsys fs.FS, root string, options Options) (*Channel, error) {
	detect := func(_ *render.Load, detector *format.Detector) (format.Format, error) {
		return detector.Path(cmp.Or(options.Name, path.Base(root)), root)
	}
	return load(ctx, source{files: fsys, detect: detect}, options)
}

// LoadRemote reads what has been fetched from an address: a tree, a channel file, a manifest or an
// archive. Such a source cannot name local files.
func LoadRemote(ctx context.Context, from address.Address, fetched *Remote, options Options) (*Channel, error) {
	name := cmp.Or(options.Name, from.Name())
	detect := func(l *render.Load, detector *format.Detector) (format.Format, error) {
		if fetched.Files == nil {
			return detector.Download(name, fetched.Data, from.URL)
		}
		if _, err := remote.Enter(l.Files, files.Root(), from); err != nil {
			return nil, err
		}
		return detector.Path(name, cmp.Or(from.Dir, "."))
	}
	src := source{files: fetched.Files, isRemote: !from.IsLocal(), detect: detect}
	if src.files == nil {
		src.files = &filetree.Tree{}
	}
	return load(ctx, src, options)
}

// source is what differs between Load and LoadRemote.
type source struct {
	files    fs.FS
	isRemote bool
	detect   func(*render.Load, *format.Detector) (format.Format, error)
}

// maxRounds is enough for variables that depend on other variables several levels deep.
const maxRounds = 6

var errVariablesCycle = errors.New("an object that variables are read from depends on its own values")

// load reads a source. The source may declare the very objects that its variables come from, so
// the reading is repeated until those objects no longer change. One round is nearly always enough.
func load(ctx context.Context, src source, options Options) (*Channel, error) {
	options.Cache = cmp.Or(options.Cache, &Cache{})
	options.Cache.renders.Age()
	for range maxRounds {
		l := render.NewLoad(src.files, options.forRenderers(src.isRemote))
		detector := format.NewDetector(l, options.KubernetesVersion)
		layout, err := src.detect(l, detector)
		if err != nil {
			return nil, err
		}
		description, err := layout.Describe(ctx)
		if err != nil {
			return nil, err
		}

		a := newAssembly(l, description, detector.Unread())
		for i, outputs := range renderAll(ctx, l, description.Addons) {
			a.add(ctx, description.Addons[i], outputs)
		}
		c, err := a.finish(options)
		if err != nil || l.ConfirmVariables(ctx, a.objects) {
			return c, err
		}
	}
	options.Cache.renders.ForgetVariables()
	return nil, errVariablesCycle
}

// renderAll runs the renderers of all addons in parallel, and returns the outputs of each addon.
func renderAll(ctx context.Context, l *render.Load, addons []*format.Addon) [][]*render.Output {
	var renderers []render.Renderer
	for _, addon := range addons {
		renderers = append(renderers, addon.Renderers...)
	}
	outputs := parallel.Map(renderers, render.AtOnce, func(r render.Renderer) *render.Output { return l.Render(ctx, r) })
	byAddon := make([][]*render.Output, len(addons))
	for i, addon := range addons {
		byAddon[i], outputs = outputs[:len(addon.Renderers)], outputs[len(addon.Renderers):]
	}
	return byAddon
}
