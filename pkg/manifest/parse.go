package manifest

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// ErrNotManifest is returned for a file that holds something, but nothing with
// an apiVersion, a kind or metadata: a values.yaml, say, or an error page.
var ErrNotManifest = errors.New("it has no apiVersion, kind or metadata")

// Parse returns the objects in data, with lists expanded; file names it in
// positions. The error joins every problem that was found, and comes with the
// objects that had none. An empty file yields no objects and no error.
func Parse(file string, data []byte) ([]*Object, error) {
	documents, syntaxErr := Documents(file, data)
	if syntaxErr == nil && len(documents) > 0 && !slices.ContainsFunc(documents, resemblesObject) {
		return nil, Position{File: file}.Errorf("%w", ErrNotManifest)
	}
	if slices.ContainsFunc(documents, isEncrypted) {
		return nil, Position{File: file}.Errorf("%w", errEncrypted)
	}
	p := parser{converter: converter{file: file}}
	for _, document := range documents {
		p.document(document, "", "", 0)
	}
	return p.objects, errors.Join(append(p.errs, syntaxErr)...)
}

var errEncrypted = errors.New("the file is encrypted with SOPS: decrypt it first, or name it in .channeldignore")

// CheckValues returns the errors of Parse that do not depend on the documents
// being whole objects: ciphertext, repeated keys, runaway aliases.
func CheckValues(file string, documents []*yaml.Node) error {
	c := converter{file: file}
	for _, document := range documents {
		if isEncrypted(document) {
			return Position{File: file}.Errorf("%w", errEncrypted)
		}
		if _, err := c.value(document, 0); err != nil {
			return err
		}
	}
	return nil
}

func resemblesObject(node *yaml.Node) bool {
	if node.Kind == yaml.SequenceNode {
		return slices.ContainsFunc(node.Content, resemblesObject)
	}
	return Child(node, "apiVersion") != nil || Child(node, "kind") != nil || Child(node, "metadata") != nil
}

func isEncrypted(node *yaml.Node) bool {
	return Child(Child(node, "sops"), "mac") != nil
}

type parser struct {
	converter
	objects []*Object
	errs    []error
}

// document adds the objects of a node. Items of a typed list may leave out the
// apiVersion and the kind that the list implies.
func (p *parser) document(node *yaml.Node, apiVersion, kind string, depth int) {
	if p.expanded > MaxFileSize {
		return
	}
	items := node
	if itemKind, isList := strings.CutSuffix(ChildText(node, "kind"), "List"); isList && Child(node, "items") != nil {
		items, apiVersion, kind = Child(node, "items"), ChildText(node, "apiVersion"), itemKind
		if err := p.checkList(node, items, depth); err != nil {
			p.errs = append(p.errs, err)
			return
		}
	} else if node.Kind != yaml.SequenceNode {
		if object, err := p.object(node, apiVersion, kind); err != nil {
			p.errs = append(p.errs, err)
		} else {
			p.objects = append(p.objects, object)
		}
		return
	}
	for _, item := range items.Content {
		p.document(item, apiVersion, kind, depth+1)
	}
}

// checkList looks at a list's own keys, among which a forgotten --- would hide
// the next object.
func (p *parser) checkList(list, items *yaml.Node, depth int) error {
	seen := map[string]bool{}
	for i := 0; i+1 < len(list.Content); i += 2 {
		key := list.Content[i]
		if seen[key.Value] {
			return p.repeated(key, key.Value, depth)
		}
		seen[key.Value] = true
		if key.Value == "items" && list.Content[i+1].Kind == yaml.AliasNode {
			return p.at(key).Errorf("the items of a list cannot be an alias")
		}
	}
	if items.Kind != yaml.SequenceNode && items.Tag != "!!null" {
		return p.at(items).Errorf("items is not a list")
	}
	return nil
}

func (p *parser) object(node *yaml.Node, apiVersion, kind string) (*Object, error) {
	value, err := p.value(node, 0)
	if err != nil {
		return nil, err
	}
	fields, ok := value.(map[string]any)
	if !ok {
		return nil, p.at(node).Errorf("this document is not a Kubernetes object")
	}
	if kind != "" && fields["kind"] == nil && fields["apiVersion"] == nil {
		fields["apiVersion"], fields["kind"] = apiVersion, kind
	}
	object := &Object{Position: p.at(node)}
	if err := object.identify(fields); err != nil {
		return nil, object.Position.Errorf("%w", err)
	}
	if err := checkText(object, fields); err != nil {
		return nil, err
	}
	if err := object.fill(fields); err != nil {
		return nil, object.Position.Errorf("%s: %w", object.ID, err)
	}
	return object, nil
}

func (o *Object) identify(fields map[string]any) error {
	metadata := mapAt(fields, "metadata")
	if metadata["name"] == nil && metadata["generateName"] != nil {
		return errors.New("generateName would make a new object at every apply: set metadata.name")
	}
	var apiVersion string
	for _, field := range []struct {
		name  string
		value any
		into  *string
	}{
		{"apiVersion", fields["apiVersion"], &apiVersion},
		{"kind", fields["kind"], &o.Kind},
		{"metadata.name", metadata["name"], &o.Name},
		{"metadata.namespace", metadata["namespace"], &o.Namespace},
	} {
		text, isText := field.value.(string)
		if !isText && field.value != nil {
			return fmt.Errorf("%s %s", field.name, notText(field.value, false))
		}
		if text == "" && field.into != &o.Namespace {
			return fmt.Errorf("%s is missing or misspelt; if this is no manifest, name it in .channeldignore", field.name)
		}
		*field.into = text
	}
	version, err := schema.ParseGroupVersion(apiVersion)
	if err != nil || version.Version == "" {
		return fmt.Errorf("apiVersion %q is neither VERSION nor GROUP/VERSION", apiVersion)
	}
	o.Group, o.Version = version.Group, version.Version
	if problems := append(content.IsPathSegmentName(o.Name), content.IsPathSegmentName(o.Namespace)...); len(problems) > 0 {
		return fmt.Errorf("%s: a name %s", o.ID, problems[0])
	}
	return nil
}

// mapAt returns the mapping under the keys, or nil.
func mapAt(fields map[string]any, keys ...string) map[string]any {
	for _, key := range keys {
		fields, _ = fields[key].(map[string]any)
	}
	return fields
}
