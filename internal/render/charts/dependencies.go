package charts

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"
	"sigs.k8s.io/yaml"

	"channeld.io/channeld/internal/render"
	"channeld.io/channeld/internal/render/files"
	"channeld.io/channeld/pkg/address"
)

const lockFile = "Chart.lock"

// dependency is an item of the list of dependencies in Chart.yaml or Chart.lock.
type dependency struct {
	Name       string `json:"name"`
	Repository string `json:"repository"`
	Version    string `json:"version"`
}

// dependencies adds the subcharts that are missing from charts/, as helm dependency build would.
func (w *walk) dependencies(dir files.Place, prefix string, dependencies []dependency) error {
	own := len(w.files)
	var added []string
	for _, d := range dependencies {
		vendored := path.Join(prefix, "charts", d.Name)
		isVendored := slices.ContainsFunc(w.files[:own], func(f render.File) bool { return isVendoredAs(f.Name, vendored) })
		// With aliases, the list can name the same chart several times.
		if isVendored || slices.Contains(added, d.Name+" "+d.Version) {
			continue
		}
		added = append(added, d.Name+" "+d.Version)
		if err := w.dependency(dir, vendored, d); err != nil {
			return fmt.Errorf("%s: dependency %s: %w", path.Join(dir.Shown, MetadataFile), d.Name, err)
		}
	}
	return nil
}

func (w *walk) dependency(dir files.Place, vendored string, d dependency) error {
	if local, isLocal := strings.CutPrefix(d.Repository, "file://"); isLocal {
		at, err := w.reader.Job.Inputs.Locate(dir, local)
		if err == nil {
			_, err = w.chart(at, vendored)
		}
		return err
	}
	if !address.IsRemote(d.Repository) {
		return nil // The engine reports that the dependency is missing.
	}
	version, err := w.lockedVersion(dir, d)
	if err != nil {
		return err
	}
	_, archive, err := w.reader.download(dir, d.Repository, d.Name, version)
	if err == nil {
		w.files = append(w.files, render.File{Name: vendored + "-" + version + ".tgz", Data: archive})
	}
	return err
}

// lockedVersion returns the exact version of a dependency. For a range, Chart.lock must choose the version.
func (w *walk) lockedVersion(dir files.Place, d dependency) (string, error) {
	if address.IsExactVersion(d.Version) {
		return d.Version, nil
	}
	var lock metadata
	text, err := w.text(dir, lockFile)
	if err == nil {
		err = yaml.Unmarshal(text, &lock)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", files.About(lockFile, err)
	}
	wanted, err := semver.NewConstraint(cmp.Or(d.Version, "*"))
	for _, locked := range lock.Dependencies {
		version, invalid := semver.NewVersion(locked.Version)
		if err == nil && invalid == nil && locked.Name == d.Name && wanted.Check(version) {
			return locked.Version, nil
		}
	}
	return "", fmt.Errorf("version %q is a range, and no %s chooses from it: "+
		"run helm dependency update and commit that file, or give an exact version", d.Version, lockFile)
}

// isVendoredAs reports whether a file shows that a subchart is present. For the subchart
// charts/NAME, such a file is charts/NAME/Chart.yaml or charts/NAME-1.2.3.tgz.
func isVendoredAs(file, subchart string) bool {
	version, hasSuffix := strings.CutPrefix(file, subchart+"-")
	isPacked := hasSuffix && strings.IndexAny(version, "v0123456789") == 0 && path.Ext(file) == ".tgz"
	return isPacked || file == path.Join(subchart, MetadataFile)
}
