package channel

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/types"

	"channeld.io/channeld/internal/base/parallel"
	"channeld.io/channeld/pkg/address"
)

// Kustomize would run git, and download with no limit. So channeld fetches what a
// kustomization names, and kustomize gets to see paths in the place of addresses.

// remoteName is an address in a kustomization.
type remoteName struct {
	// key is the one under which it is named, as in resourceKeys.
	key string
	// field holds it, after prefix.
	field  *string
	prefix string
}

func (n remoteName) text() string { return strings.TrimPrefix(*n.field, n.prefix) }

// download is a file that has been fetched by itself.
type download struct {
	shown string
	data  []byte
}

func remoteNames(k *types.Kustomization) (names []remoteName) {
	add := func(key string, fields []string) {
		for i := range fields {
			names = append(names, remoteName{key: key, field: &fields[i], prefix: generatorKey.FindString(fields[i])})
		}
	}
	add("resources", k.Resources)
	add("components", k.Components)
	add("generators", k.Generators)
	add("transformers", k.Transformers)
	add("validators", k.Validators)
	add("configurations", k.Configurations)
	add("crds", k.Crds)
	for _, generator := range k.ConfigMapGenerator {
		add("files", generator.FileSources)
	}
	for i := range k.Patches {
		names = append(names, remoteName{key: "path", field: &k.Patches[i].Path})
	}
	for i := range k.PatchesStrategicMerge { //nolint:staticcheck // it is deprecated, and still works
		names = append(names, remoteName{key: "patchesstrategicmerge", field: (*string)(&k.PatchesStrategicMerge[i])}) //nolint:staticcheck // as above
	}
	return slices.DeleteFunc(names, func(n remoteName) bool { return !address.IsRemoteResource(n.text()) })
}

// localize fetches what a kustomization names, and puts paths in its place. A resource
// that cannot be had is left out, so that the build still shows what else is there.
func (b *build) localize(file place, k *types.Kustomization, part string, isTop bool) error {
	names := remoteNames(k)
	if len(names) == 0 {
		return nil
	}
	documents := map[*string]*document{}
	for _, name := range names {
		documents[name.field] = b.documentOf(part)
		if isTop && b.isSplit && name.key == "resources" {
			documents[name.field] = b.documentOf(remotePart(name.text()))
		}
		b.localized.Insert(file.real + " " + *name.field)
	}
	var found []remoteResource
	b.whileWaiting(func() {
		found = parallel.Map(names, fetchesAtOnce, func(name remoteName) remoteResource {
			return b.fetchResource(documents[name.field], file, name.text())
		})
	})

	var errs []error
	for i, name := range names {
		switch {
		case found[i].err == nil:
			*name.field = name.prefix + b.place(directoryOf(file), name.key, found[i], documents[name.field].addon, isTop)
		case name.key == "resources":
			b.refusals = append(b.refusals, fmt.Errorf("%s: %w", file.shown, found[i].err))
		default:
			errs = append(errs, fmt.Errorf("%s: %w", file.shown, found[i].err))
		}
	}
	k.Resources = slices.DeleteFunc(k.Resources, address.IsRemoteResource)
	return errors.Join(errs...)
}

// remoteResource is a directory of a mounted tree, or else a download.
type remoteResource struct {
	dir place
	download
	// name tells a download from all others.
	name string
	err  error
}

func (b *build) fetchResource(d *document, file place, text string) remoteResource {
	a, err := address.ParseResource(text)
	if err != nil {
		return remoteResource{err: err}
	}
	remote, err := b.use(d, file, a)
	if err != nil {
		return remoteResource{err: err}
	}
	name := path.Join(mountPoint(a), cmp.Or(a.Dir, a.Name()))
	if remote.Files == nil {
		return remoteResource{download: download{address.Redact(a.URL), remote.Data}, name: name}
	}
	at, err := b.enterRemote(a)
	if err != nil || at.mode.IsDir() {
		return remoteResource{dir: at, err: err}
	}
	data, err := b.read(at)
	return remoteResource{download: download{at.shown, data}, name: name, err: about(at.shown, err)}
}

// place returns the path by which a kustomization in dir finds a resource.
func (b *build) place(dir place, key string, resource remoteResource, part string, isTop bool) string {
	if resource.name == "" {
		if isTop && part != theRest {
			b.partDirs[resource.dir.real] = part
		}
		return relativePath(dir, resource.dir.real)
	}
	// Kustomize reads files only from below a kustomization.
	name := ".download" + resource.name
	realPath := path.Join(dir.real, name)
	b.downloads[realPath] = resource.download
	if !slices.Contains(dataKeys, key) {
		b.manifests[realPath] = key
	}
	return name
}

// remotePart returns the part of a split overlay that a remote resource is in: its own if it is a folder.
func remotePart(text string) string {
	a, err := address.ParseResource(text)
	if err != nil || !a.IsTree() || addonName(a.Name()) != a.Name() {
		return theRest
	}
	return a.Name()
}

// leavesTree reports whether a file of a remote tree names a path outside that tree.
// Kustomize joins such a path to the directory's, whatever links it goes through.
func leavesTree(file place, name string) bool {
	tree := mountOf(file.real)
	return tree != "." && (path.IsAbs(name) || mountOf(path.Join(path.Dir(file.real), name)) != tree)
}

// shownResource returns an item of resources without credentials.
func shownResource(text string) string {
	if a, err := address.ParseResource(text); err == nil && address.IsRemoteResource(text) {
		return a.String()
	}
	return text
}
