package charts

import (
	"errors"

	"go.yaml.in/yaml/v3"

	"channeld.io/channeld/internal/render"
	"channeld.io/channeld/internal/render/files"
	"channeld.io/channeld/internal/render/secrets"
	"channeld.io/channeld/internal/render/variables/substitute"
	"channeld.io/channeld/internal/render/yamltext"
	"channeld.io/channeld/pkg/manifest"
)

// Values prepares values for a chart: it decrypts them and replaces their variables.
type Values struct {
	Job *render.Job
	// Literal is set if the source has turned substitution off for the chart.
	Literal bool
}

// Files reads several files of values, and reports the errors of all of them.
func (v Values) Files(dir files.Place, names []string) ([]render.File, error) {
	read, errs := make([]render.File, len(names)), make([]error, len(names))
	for i, name := range names {
		read[i], errs[i] = v.File(dir, name)
	}
	return read, errors.Join(errs...)
}

// File reads a file of values.
func (v Values) File(dir files.Place, name string) (render.File, error) {
	file, err := v.Job.Inputs.Locate(dir, name)
	if err != nil {
		return render.File{}, files.About(file.Shown, err)
	}
	data, err := v.Job.Inputs.Read(file)
	if err != nil {
		return render.File{}, files.About(file.Shown, err)
	}
	data, err = v.Job.Decrypt(file.Shown, data, secrets.AsValues)
	if err != nil {
		return render.File{}, err
	}
	data, err = manifest.Text(data)
	if err != nil {
		return render.File{}, files.About(file.Shown, err)
	}
	return v.substitute(render.File{Name: file.Shown, Data: data})
}

// substitute returns a file of values with its variables replaced.
func (v Values) substitute(values render.File) (render.File, error) {
	// The file is parsed even if it has no variables, because Helm's own errors name no line.
	documents, err := manifest.Reader{}.Documents(values.Name, values.Data)
	if err != nil || !v.Job.Load.Substitutes() || !substitute.Needed(values.Data) {
		return values, err
	}
	return v.Inline(values.Name, documents...)
}

// Inline returns a file of values for YAML that has already been parsed from the named file.
func (v Values) Inline(file string, documents ...*yaml.Node) (values render.File, err error) {
	tree := substitute.Tree{File: file}
	if v.Job.Load.Substitutes() && !v.Literal {
		tree.Lookup = v.Job.Variable
	}
	edited := make([]*yaml.Node, len(documents))
	for i, document := range documents {
		edited[i], err = tree.Substitute(document)
		if err != nil {
			return render.File{}, err
		}
	}
	text, err := yamltext.Encode(edited)
	return render.File{Name: file, Data: text}, files.About(file, err)
}
