package render

import (
	"errors"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/internal/render/variables/substitute"
	"channeld.io/channeld/pkg/manifest"
)

// Template is text that becomes objects when its variables are known. It is a whole file, or
// one object that kustomize has built.
type Template struct {
	File string
	Text []byte

	// Built is set for an object from kustomize. Text is then JSON, and its line numbers mean nothing.
	// The remaining fields are only for such objects.
	Built bool
	// GeneratedSecret is set for a secretGenerator's Secret, whose variables are hidden in base64.
	GeneratedSecret bool
	// Literal is set if a kustomization has turned substitution off for the object.
	Literal bool
	// Quoted holds the values with variables that were written in quotes, which JSON does not show.
	Quoted sets.Set[string]
	// Release is set if the object comes from a chart.
	Release manifest.ReleaseKey
}

// HasVariables reports whether substitution could change the template.
func (t Template) HasVariables() bool { return t.GeneratedSecret || substitute.Needed(t.Text) }

func (t Template) parse(reader manifest.Reader) ([]*manifest.Object, error) {
	objects, err := reader.Parse(t.File, t.Text)
	for i, object := range objects {
		object.Substituted = t.Literal || reader.Edit != nil
		if t.Built {
			object.Position.Line = 0
		}
		if t.Release != "" {
			objects[i] = object.InRelease(t.Release)
		}
	}
	if err != nil && t.Built {
		return nil, errors.New(strings.ReplaceAll(err.Error(), t.File+":1:", t.File+":"))
	}
	return objects, err
}

// fill returns the template's objects with their variables replaced.
func (t Template) fill(job *Job) ([]*manifest.Object, error) {
	reader := job.parserFor(t)
	reader.Edit = func(object *yaml.Node) (*yaml.Node, error) { return t.substitution(job, object).Substitute(object) }
	return t.parse(reader)
}

// substitution returns the rules for replacing the variables in one of the template's objects.
func (t Template) substitution(job *Job, object *yaml.Node) substitute.Tree {
	kind := schema.FromAPIVersionAndKind(manifest.ChildText(object, "apiVersion"), manifest.ChildText(object, "kind"))
	tree := substitute.Tree{
		File:   t.File,
		Secret: strings.EqualFold(kind.Kind, manifest.Secret.Kind),
		TypeOf: func(field substitute.Path) (substitute.FieldType, error) {
			return job.Inputs.FieldType(job.Context, kind, field)
		},
	}
	metadata := manifest.Child(object, "metadata")
	labels, annotations := textMap(manifest.Child(metadata, "labels")), textMap(manifest.Child(metadata, "annotations"))
	optsOut := manifest.LiteralMarkers.In(labels, annotations) != ""
	if !t.Literal && !optsOut && kind.GroupKind() != manifest.CRD {
		tree.Lookup = job.Variable
	}
	if t.Built {
		tree.Quoted = t.Quoted.Has
	}
	if t.GeneratedSecret {
		tree.Encoded = "data"
	}
	return tree
}

func textMap(mapping *yaml.Node) (texts map[string]string) {
	if mapping != nil {
		_ = mapping.Decode(&texts) // A value that is not a string is refused when the object is parsed.
	}
	return texts
}
