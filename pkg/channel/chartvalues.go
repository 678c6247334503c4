package channel

import (
	"go.yaml.in/yaml/v3"

	"channeld.io/channeld/internal/render/variables/substitute"
	"channeld.io/channeld/pkg/manifest"
)

// valuesFile reads one that the source names for a chart.
func (r *render) valuesFile(from place, name string, literal bool) (File, error) {
	file, err := r.locate(from, name)
	if err != nil {
		return File{}, about(file.shown, err)
	}
	data, err := r.readInput(file)
	if err != nil {
		return File{}, about(file.shown, err)
	}
	data, err = r.decrypt(file.shown, data, asValues)
	if err != nil {
		return File{}, err
	}
	data, err = manifest.Text(data)
	if err != nil {
		return File{}, about(file.shown, err)
	}
	return r.withVariables(File{file.shown, data}, literal)
}

// withVariables returns values with their variables replaced.
func (r *render) withVariables(values File, literal bool) (File, error) {
	// They are parsed in any case, for errors that name a line.
	documents, err := manifest.Reader{}.Documents(values.Name, values.Data)
	if err != nil || r.Variables == nil || !substitute.Needed(values.Data) {
		return values, err
	}
	return r.encodeValues(values.Name, documents, literal)
}

func (r *render) encodeValues(file string, documents []*yaml.Node, literal bool) (values File, err error) {
	tree := substitute.Tree{File: file}
	if r.Variables != nil && !literal {
		tree.Lookup = r.variable
	}
	edited := make([]*yaml.Node, len(documents))
	for i, document := range documents {
		edited[i], err = tree.Substitute(document)
		if err != nil {
			return File{}, err
		}
	}
	text, err := encodeDocuments(edited)
	return File{file, text}, about(file, err)
}
