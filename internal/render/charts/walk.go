package charts

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"

	"helm.sh/helm/v4/pkg/ignore"
	"sigs.k8s.io/yaml"

	"channeld.io/channeld/internal/render"
	"channeld.io/channeld/internal/render/files"
	"channeld.io/channeld/internal/render/secrets"
	"channeld.io/channeld/pkg/manifest"
)

// These limits also end a walk that symbolic links have sent in a circle.
const (
	maxEntries = 20_000
	maxDepth   = 32
)

var errTooLarge = fmt.Errorf("a chart has more than the limit of %d files, or %d levels", maxEntries, maxDepth)

// walk collects the files of a chart's directory and of the chart's dependencies.
type walk struct {
	reader  Reader
	files   []render.File
	visited int
}

// chart adds the files of a chart and its dependencies. prefix is the chart's path within the
// top chart, and is empty for the top chart itself.
func (w *walk) chart(dir files.Place, prefix string) (metadata metadata, err error) {
	text, err := w.text(dir, MetadataFile)
	if err == nil {
		err = yaml.Unmarshal(text, &metadata)
	}
	if err != nil {
		return metadata, files.About(path.Join(dir.Shown, MetadataFile), err)
	}
	rules, err := w.ignoreRules(dir)
	if err != nil {
		return metadata, files.About(path.Join(dir.Shown, ignore.HelmIgnore), err)
	}
	if err := w.directory(dir, rules, prefix, ""); err != nil {
		return metadata, err
	}
	return metadata, w.dependencies(dir, prefix, metadata.Dependencies)
}

func (w *walk) ignoreRules(dir files.Place) (*ignore.Rules, error) {
	patterns, err := w.text(dir, ignore.HelmIgnore)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	rules, err := ignore.Parse(bytes.NewReader(patterns))
	if err != nil {
		return nil, err
	}
	rules.AddDefaults()
	return rules, nil
}

func (w *walk) text(dir files.Place, name string) ([]byte, error) {
	inputs := w.reader.Job.Inputs
	file, err := inputs.Locate(dir, name)
	if err != nil {
		return nil, err
	}
	data, err := inputs.Read(file)
	if err != nil {
		return nil, err
	}
	return manifest.Text(data)
}

// directory adds the files under dir. within is the path of dir within its chart.
func (w *walk) directory(dir files.Place, rules *ignore.Rules, prefix, within string) error {
	names, err := w.reader.Job.Inputs.Names(dir)
	if err != nil {
		return files.About(dir.Shown, err)
	}
	w.visited += len(names)
	if w.visited > maxEntries || strings.Count(path.Join(prefix, within), "/") > maxDepth {
		return files.About(dir.Shown, errTooLarge)
	}
	for _, name := range names {
		// The kubelet keeps its own entries, whose names begin with "..", in a mounted ConfigMap.
		if name == ".git" || strings.HasPrefix(name, "..") {
			continue
		}
		if err := w.entry(dir, rules, prefix, path.Join(within, name)); err != nil {
			return err
		}
	}
	return nil
}

func (w *walk) entry(dir files.Place, rules *ignore.Rules, prefix, within string) error {
	job, name := w.reader.Job, path.Base(within)
	at, err := job.Load.Files.Enter(dir, name)
	if err != nil || at.Real != path.Join(dir.Real, name) {
		// The listing of dir does not show when a link gets a new target, so the link is recorded too.
		at, err = job.Inputs.Locate(dir, name)
	}
	if err != nil {
		return files.About(at.Shown, err)
	}
	info, err := job.Load.Files.Lstat(at.Real)
	switch {
	case err != nil:
		return files.About(at.Shown, err)
	case rules.Ignore(within, info):
		return nil
	case at.Mode.IsDir():
		return w.directory(at, rules, prefix, within)
	}
	data, err := job.Inputs.Read(at)
	if err != nil {
		return files.About(at.Shown, err)
	}
	use, isText := useOf(within)
	data, err = job.Decrypt(at.Shown, data, use)
	if err == nil && isText {
		data, err = manifest.Text(data)
	}
	w.files = append(w.files, chartFile(path.Join(prefix, within), data))
	return err
}

// useOf says what Helm does with the file at a path within a chart, and whether the file must be text.
func useOf(within string) (use secrets.Use, isText bool) {
	switch name := path.Base(within); {
	case name == defaultsFile:
		return secrets.AsValues, true
	case name == MetadataFile || name == "values.schema.json":
		return secrets.AsData, true
	case strings.Contains("/"+within, "/templates/"):
		return secrets.AsManifest, true
	}
	return secrets.AsData, false
}
