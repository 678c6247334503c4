package channel

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"

	"go.yaml.in/yaml/v3"

	"channeld.io/channeld/internal/render/variables/substitute"
	"channeld.io/channeld/pkg/address"
	"channeld.io/channeld/pkg/manifest"
)

// chartFolder renders a directory with a Chart.yaml as it is.
func (l *loader) chartFolder(ctx context.Context, dir place, name string) *document {
	file := path.Join(dir.shown, chartFile)
	return l.follow(ctx, recipe{name: file, dir: dir, given: name, produce: func(r *render) *document {
		d := &document{name: file, built: true}
		chart, err := r.readChart(d, dir)
		if err != nil {
			d.err = err
			return d
		}
		if chart.metadata.Type == "library" {
			d.notices = []string{file + ": skipped: a library chart renders nothing by itself"}
			return d
		}
		chart.Namespace, chart.ReleaseName = chart.settings[namespaceAnnotation], cmp.Or(chart.settings[releaseNameAnnotation], name)
		// Here the chart's defaults are the only values that its user has.
		if defaults := chart.file(chartDefaults); defaults != nil {
			values, err := r.withVariables(File{path.Join(dir.shown, chartDefaults), defaults.Data}, chart.settings.literal())
			defaults.Data, d.err = values.Data, err
		}
		if d.err == nil {
			r.addChart(d, chart)
		}
		return d
	}})
}

// helmEntry is the key helm of an entry of a channel file.
type helmEntry struct {
	Repo        string    `yaml:"repo"`
	Chart       string    `yaml:"chart"`
	Version     string    `yaml:"version"`
	Namespace   string    `yaml:"namespace"`
	ReleaseName string    `yaml:"releaseName"`
	ValuesFiles []string  `yaml:"valuesFiles"`
	Values      yaml.Node `yaml:"values"`
	SkipCRDs    bool      `yaml:"skipCRDs"`
}

func (e helmEntry) isRemote() bool { return e.Repo != "" || address.IsRemote(e.Chart) }

var errNoFiles = errors.New("a channel file that is fetched by itself has no files beside it: give the chart a repo and write its values in the entry, or publish the channel as an archive")

// chartEntry renders the chart of an entry of a channel file.
func (l *loader) chartEntry(ctx context.Context, at manifest.Position, name string, entry addonEntry, from origin) *document {
	spec := *entry.Helm
	if from.url != nil && (!spec.isRemote() || len(spec.ValuesFiles) > 0) {
		return failed(at.String(), errNoFiles)
	}
	given := spec
	if !spec.Values.IsZero() {
		resolved, _ := substitute.Tree{}.Substitute(&spec.Values) // with no variables it only resolves aliases
		given.Values = *resolved
	}
	written, err := yaml.Marshal(given)
	if err != nil {
		return failed(at.String(), err)
	}
	shown := at.File + ": addon " + name
	return l.follow(ctx, recipe{name: shown, key: entry.ID + entry.KubernetesVersion, dir: from.dir, given: manifest.Hash(string(written)), produce: func(r *render) *document {
		d := &document{name: shown, built: true}
		chart, err := r.chartOfEntry(d, at.File, name, spec)
		d.err = err
		if err == nil {
			r.addChart(d, chart)
		}
		return d
	}})
}

func (r *render) findChart(d *document, file, name string, spec helmEntry) (*storedChart, error) {
	if spec.isRemote() {
		chart, err := r.remoteChart(d, r.dir, spec.Repo, spec.Chart, spec.Version)
		return chart, about(file+": addon "+name, err)
	}
	at, err := r.locate(r.dir, spec.Chart)
	if err != nil {
		return nil, fmt.Errorf("%s: addon %s: chart %s: %w: give its path from the channel file", file, name, spec.Chart, err)
	}
	return r.readChart(d, at)
}

func (r *render) chartOfEntry(d *document, file, name string, spec helmEntry) (*storedChart, error) {
	chart, err := r.findChart(d, file, name, spec)
	if err != nil {
		return nil, err
	}
	chart.Namespace = cmp.Or(spec.Namespace, chart.settings[namespaceAnnotation])
	chart.ReleaseName, chart.SkipCRDs, chart.Version = cmp.Or(spec.ReleaseName, name), spec.SkipCRDs, spec.Version
	var errs []error
	for _, name := range spec.ValuesFiles {
		values, err := r.valuesFile(r.dir, name, chart.settings.literal())
		chart.Values, errs = append(chart.Values, values), append(errs, err)
	}
	if !spec.Values.IsZero() {
		values, err := r.encodeValues(file, []*yaml.Node{&spec.Values}, chart.settings.literal())
		chart.Values, errs = append(chart.Values, values), append(errs, err)
	}
	return chart, errors.Join(errs...)
}
