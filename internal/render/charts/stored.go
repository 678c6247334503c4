package charts

import (
	"bytes"
	"errors"
	"path"
	"slices"

	"sigs.k8s.io/yaml"

	"channeld.io/channeld/internal/render"
	"channeld.io/channeld/internal/render/files"
	"channeld.io/channeld/internal/source/filetree"
	"channeld.io/channeld/pkg/address"
)

// MetadataFile is the file that makes a directory a chart.
const MetadataFile = "Chart.yaml"

const defaultsFile = "values.yaml"

var errNoChart = errors.New("a chart is a directory with a Chart.yaml, or a .tgz of one")

// metadata is the part of a Chart.yaml that channeld reads. Helm checks the rest.
type metadata struct {
	Type         string            `json:"type"`
	Annotations  map[string]string `json:"annotations"`
	Dependencies []dependency      `json:"dependencies"`
}

// Stored is a chart as the source or a repository stores it.
type Stored struct {
	// Chart has only its Path and its Files. The caller sets the other fields.
	Chart       render.Chart
	Annotations render.Annotations

	metadata metadata
}

// Defaults returns the chart's own values.yaml, named by its path in the source.
func (s *Stored) Defaults() (values render.File, found bool) {
	file := s.file(defaultsFile)
	if file == nil {
		return render.File{}, false
	}
	return render.File{Name: path.Join(s.Chart.Path, defaultsFile), Data: file.Data}, true
}

// file returns the file with a path within the chart, or nil.
func (s *Stored) file(name string) *render.File {
	if at := slices.IndexFunc(s.Chart.Files, func(f render.File) bool { return f.Name == name }); at >= 0 {
		return &s.Chart.Files[at]
	}
	return nil
}

func (s *Stored) readAnnotations() error {
	s.Annotations = s.metadata.Annotations
	file := path.Join(s.Chart.Path, MetadataFile)
	return s.Annotations.Check(file, render.NamespaceAnnotation, render.ReleaseNameAnnotation)
}

// Reader reads charts for a render.
type Reader struct {
	Job *render.Job
	// Output is told of each remote input that is used.
	Output *render.Output
}

// Read reads a chart's directory, or an archive that helm package has made.
func (r Reader) Read(at files.Place) (*Stored, error) {
	if !at.Mode.IsDir() {
		archive, err := r.Job.Inputs.Read(at)
		if err != nil {
			return nil, files.About(at.Shown, err)
		}
		return unpack(at.Shown, archive)
	}
	w := walk{reader: r}
	metadata, err := w.chart(at, "")
	if err != nil {
		return nil, err
	}
	stored := &Stored{Chart: render.Chart{Path: at.Shown, Files: w.files}, metadata: metadata}
	return stored, stored.readAnnotations()
}

// Fetch reads a chart from a repository or a registry. from is the file that names the chart.
func (r Reader) Fetch(from files.Place, repository, name, version string) (*Stored, error) {
	a, archive, err := r.download(from, repository, name, version)
	if err != nil {
		return nil, err
	}
	return unpack(a.Path(), archive)
}

func (r Reader) download(from files.Place, repository, name, version string) (address.Address, []byte, error) {
	a, err := address.Chart(repository, name, version)
	if err != nil {
		return a, nil, err
	}
	content, err := r.Job.Inputs.Fetch(r.Job.Context, from, a, &r.Output.Remotes)
	if err != nil {
		return a, nil, err
	}
	return a, content.Data, nil
}

func unpack(shown string, archive []byte) (*Stored, error) {
	if !filetree.IsArchive(archive) {
		return nil, files.About(shown, errNoChart)
	}
	entries, err := filetree.Unpack(archive)
	if err != nil {
		return nil, files.About(shown, err)
	}
	stored := &Stored{Chart: render.Chart{Path: shown}}
	for _, entry := range filetree.Unwrap(entries) {
		if entry.Type.IsRegular() {
			stored.Chart.Files = append(stored.Chart.Files, chartFile(entry.Name, entry.Data))
		}
	}
	description := stored.file(MetadataFile)
	if description == nil {
		return nil, files.About(shown, errNoChart)
	}
	if err := yaml.Unmarshal(description.Data, &stored.metadata); err != nil {
		return nil, files.About(path.Join(shown, MetadataFile), err)
	}
	return stored, stored.readAnnotations()
}

// chartFile removes a byte order mark, as Helm does for every file of a chart.
func chartFile(name string, data []byte) render.File {
	return render.File{Name: name, Data: bytes.TrimPrefix(data, []byte("\uFEFF"))}
}
