package channel

import (
	"errors"
	"path"

	"sigs.k8s.io/yaml"

	"channeld.io/channeld/internal/source/filetree"
	"channeld.io/channeld/pkg/address"
)

var errNoChart = errors.New("a chart is a directory with a Chart.yaml, or a .tgz of one")

// remoteChart fetches a chart for a document, from a repository or a registry that a file names.
func (r *render) remoteChart(d *document, from place, repository, name, version string) (*storedChart, error) {
	a, err := address.Chart(repository, name, version)
	if err != nil {
		return nil, err
	}
	remote, err := r.use(d, from, a)
	if err != nil {
		return nil, err
	}
	return packedChart(a.Path(), remote.Data)
}

// packedChart reads what helm package has made.
func packedChart(shown string, archive []byte) (*storedChart, error) {
	if !filetree.IsArchive(archive) {
		return nil, about(shown, errNoChart)
	}
	entries, err := filetree.Unpack(archive)
	if err != nil {
		return nil, about(shown, err)
	}
	packed := &storedChart{}
	for _, entry := range filetree.Unwrap(entries) {
		if entry.Type.IsRegular() {
			packed.Files = append(packed.Files, File{entry.Name, withoutBOM(entry.Data)})
		}
	}
	description := packed.file(chartFile)
	if description == nil {
		return nil, about(shown, errNoChart)
	}
	if err := yaml.Unmarshal(description.Data, &packed.metadata); err != nil {
		return nil, about(path.Join(shown, chartFile), err)
	}
	return newStoredChart(shown, packed.Files, packed.metadata)
}
