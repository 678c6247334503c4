package kustomize

import (
	"cmp"
	"errors"
	"path"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/types"

	"channeld.io/channeld/internal/base/parallel"
	"channeld.io/channeld/internal/render"
	"channeld.io/channeld/internal/render/files"
	"channeld.io/channeld/internal/render/remote"
	"channeld.io/channeld/pkg/address"
)

// localizer fetches the remote resources of a kustomization and replaces their addresses by
// paths. Kustomize's own fetching would run git, and would download without any limit.
type localizer struct {
	job    *render.Job
	view   *view
	locks  *locks
	parts  *parts
	faults *faults
}

// remoteField is a field of a kustomization that holds an address.
type remoteField struct {
	// key is the key that the field is under, as in resourceKeys.
	key   string
	value *string
	// prefix is the KEY= before the address, if any.
	prefix string
	// output is the part that the resource belongs to.
	output *render.Output
}

func (f remoteField) address() string { return strings.TrimPrefix(*f.value, f.prefix) }

func remoteFields(k *types.Kustomization) (fields []remoteField) {
	add := func(key string, values []string) {
		for i := range values {
			fields = append(fields, remoteField{key: key, value: &values[i], prefix: generatorKey.FindString(values[i])})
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
		fields = append(fields, remoteField{key: "path", value: &k.Patches[i].Path})
	}
	merges := k.PatchesStrategicMerge //nolint:staticcheck // The field is deprecated, but it still works.
	for i := range merges {
		fields = append(fields, remoteField{key: "patchesstrategicmerge", value: (*string)(&merges[i])})
	}
	return slices.DeleteFunc(fields, func(f remoteField) bool { return !address.IsRemoteResource(f.address()) })
}

// localize rewrites a kustomization that belongs to a part, and returns the values that it has replaced.
// A resource that cannot be fetched is left out, so that the build still finds the other objects.
func (l localizer) localize(file kustomizationFile, part string) (replaced []string, err error) {
	fields := remoteFields(file.fields)
	if len(fields) == 0 {
		return nil, nil
	}
	for i, field := range fields {
		fields[i].output = l.parts.output(part)
		if file.isTop && l.parts.isSplit && field.key == "resources" {
			fields[i].output = l.parts.output(remotePart(field.address()))
		}
		replaced = append(replaced, *field.value)
	}
	var resources []remoteResource
	var errs []error
	l.locks.whileWaiting(func() {
		resources, errs = parallel.Try(fields, remote.AtOnce, func(field remoteField) (remoteResource, error) {
			return l.fetch(file.place, field)
		})
	})
	for i, field := range fields {
		switch {
		case errs[i] == nil:
			*field.value = field.prefix + l.pathTo(resources[i], file, field)
		case field.key == "resources":
			l.faults.refuse(files.About(file.place.Shown, errs[i]))
		default:
			err = errors.Join(err, files.About(file.place.Shown, errs[i]))
		}
	}
	file.fields.Resources = slices.DeleteFunc(file.fields.Resources, address.IsRemoteResource)
	return replaced, err
}

// remoteResource is a directory in a mounted tree, or a single file.
type remoteResource struct {
	dir  files.Place
	file download
	// fileName is unique among the downloads. It is empty for a directory.
	fileName string
}

func (l localizer) fetch(from files.Place, field remoteField) (remoteResource, error) {
	a, err := address.ParseResource(field.address())
	if err != nil {
		return remoteResource{}, err
	}
	content, err := l.job.Inputs.Fetch(l.job.Context, from, a, &field.output.Remotes)
	if err != nil {
		return remoteResource{}, err
	}
	reader, top := l.job.Load.Files, remote.MountPoint(a)
	name := path.Join(top.Real, cmp.Or(a.Dir, a.Name()))
	if content.Files == nil {
		return remoteResource{file: download{address.Redact(a.URL), content.Data}, fileName: name}, nil
	}
	at, err := remote.Enter(reader, top, a)
	if err != nil || at.Mode.IsDir() {
		return remoteResource{dir: at}, err
	}
	data, err := reader.Read(at)
	return remoteResource{file: download{at.Shown, data}, fileName: name}, files.About(at.Shown, err)
}

// pathTo makes a resource visible to a kustomization, and returns the path that the kustomization must use.
func (l localizer) pathTo(resource remoteResource, file kustomizationFile, field remoteField) string {
	dir := file.place.Dir()
	if resource.fileName == "" {
		if file.isTop && field.output.PartName != mainPart {
			l.parts.byDir[resource.dir.Real] = field.output.PartName
		}
		return dir.PathTo(resource.dir.Real)
	}
	// Kustomize reads a file only if the file is below the kustomization that names it.
	name := ".download" + resource.fileName
	realPath := path.Join(dir.Real, name)
	l.view.downloads[realPath] = resource.file
	if !slices.Contains(dataKeys, field.key) {
		l.view.manifests[realPath] = field.key
	}
	return name
}
