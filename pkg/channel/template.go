package channel

import (
	"errors"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/internal/render/variables/substitute"
	"channeld.io/channeld/pkg/manifest"
)

// template is text that becomes objects once its variables are known: a file, or
// one object that kustomize has built.
type template struct {
	file string
	text []byte

	// The rest is for what was built, which is JSON and has no lines.
	built bool
	// generated is set for a generated Secret, whose text is hidden in base64.
	generated bool
	// literal is set if its kustomization has turned substitution off.
	literal bool
	// quoted holds its texts that were written in quotes.
	quoted  sets.Set[string]
	release manifest.ReleaseKey
}

func (t template) hasVariables() bool { return t.generated || substitute.Needed(t.text) }

// add gives a document a template's objects, or keeps the template for later.
func (r *render) add(d *document, t template) {
	if r.Variables != nil && t.hasVariables() {
		d.templates = append(d.templates, t)
		return
	}
	objects, err := t.parse(r.readerFor(t))
	d.objects, d.err = append(d.objects, objects...), errors.Join(d.err, err)
}

// readerFor charges nothing for what was built, whose files have been paid for.
func (r *render) readerFor(t template) manifest.Reader {
	if t.built {
		return manifest.Reader{}
	}
	return r.reader(&r.cost)
}

func (t template) parse(reader manifest.Reader) ([]*manifest.Object, error) {
	objects, err := reader.Parse(t.file, t.text)
	for i, object := range objects {
		object.Substituted = t.literal || reader.Edit != nil
		if t.built {
			object.Position.Line = 0
		}
		if t.release != "" {
			objects[i] = object.InRelease(t.release)
		}
	}
	if err != nil && t.built {
		return nil, errors.New(strings.ReplaceAll(err.Error(), t.file+":1:", t.file+":"))
	}
	return objects, err
}

// fill returns a document with the objects of its templates.
func (r *render) fill(d *document) *document {
	filled := &document{objects: append([]*manifest.Object(nil), d.objects...), err: d.err}
	for _, t := range d.templates {
		reader := r.readerFor(t)
		reader.Edit = func(object *yaml.Node) (*yaml.Node, error) { return r.treeOf(t, object).Substitute(object) }
		objects, err := t.parse(reader)
		filled.objects, filled.err = append(filled.objects, objects...), errors.Join(filled.err, err)
	}
	return filled
}

func (r *render) treeOf(t template, object *yaml.Node) substitute.Tree {
	kind := schema.FromAPIVersionAndKind(manifest.ChildText(object, "apiVersion"), manifest.ChildText(object, "kind"))
	tree := substitute.Tree{
		File:   t.file,
		Secret: strings.EqualFold(kind.Kind, manifest.Secret.Kind),
		TypeOf: func(path substitute.Path) (substitute.FieldType, error) { return r.fieldType(kind, path) },
	}
	metadata := manifest.Child(object, "metadata")
	optsOut := manifest.LiteralMarkers.In(textMap(manifest.Child(metadata, "labels")), textMap(manifest.Child(metadata, "annotations"))) != ""
	if !t.literal && !optsOut && kind.GroupKind() != manifest.CRD {
		tree.Lookup = r.variable
	}
	if t.built {
		tree.Quoted = t.quoted.Has
	}
	if t.generated {
		tree.Encoded = "data"
	}
	return tree
}

func textMap(mapping *yaml.Node) (texts map[string]string) {
	if mapping != nil {
		_ = mapping.Decode(&texts) // what is no text is refused when the object is parsed
	}
	return texts
}

// quotedTexts adds the values under a node that have variables and are in quotes.
func quotedTexts(node *yaml.Node, texts sets.Set[string]) sets.Set[string] {
	if node.Kind == yaml.ScalarNode && node.Style != 0 && strings.Contains(node.Value, "${") {
		texts.Insert(node.Value)
	}
	for _, child := range node.Content {
		quotedTexts(child, texts)
	}
	return texts
}
