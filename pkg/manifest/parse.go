package manifest

import (
	"errors"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// ErrNotManifest is returned for a file that is not empty, but in which no document has an apiVersion, a kind or
// metadata. A values.yaml or an error page is such a file.
var ErrNotManifest = errors.New("it has no apiVersion, kind or metadata")

// Parse returns the objects in data, and replaces each List by its items. file is the name to use in positions. The
// error joins all the problems that were found, and the objects without a problem are still returned. An empty file
// gives no objects and no error.
func Parse(file string, data []byte) ([]*Object, error) {
	return Reader{}.Parse(file, data)
}

// Parse is like the function [Parse], with the reader's options and budget.
func (r Reader) Parse(file string, data []byte) ([]*Object, error) {
	p := parser{converter: converter{file: file, lastKeyWins: r.LastKeyWins}, edit: r.Edit}
	empty, isManifest, encrypted := true, false, false
	syntaxErr := r.eachDocument(file, data, func(document *yaml.Node) {
		empty = false
		isManifest = isManifest || resemblesObject(document)
		encrypted = encrypted || isEncrypted(document)
		p.add(document, "", "", 0)
	})
	switch {
	case syntaxErr == nil && !empty && !isManifest:
		return nil, Position{File: file}.Errorf("%w", ErrNotManifest)
	case encrypted:
		return nil, Position{File: file}.Errorf("%w", ErrEncrypted)
	}
	return p.objects, errors.Join(append(p.errs, syntaxErr)...)
}

// CheckValues checks documents that need not be whole objects, such as patches. Like Parse, it refuses encrypted
// files, repeated keys and mistyped keys of Secrets.
func CheckValues(file string, documents []*yaml.Node) error {
	c := converter{file: file}
	for _, document := range documents {
		if isEncrypted(document) {
			return Position{File: file}.Errorf("%w", ErrEncrypted)
		}
		if _, err := c.document(document); err != nil {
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

// maxErrors is the number of errors after which the rest of a file is skipped.
const maxErrors = 1000

type parser struct {
	converter
	edit    func(*yaml.Node) (*yaml.Node, error)
	objects []*Object
	errs    []error
}

// add adds the objects of a node. Items of a typed list may leave out the
// apiVersion and the kind that the list implies.
func (p *parser) add(node *yaml.Node, apiVersion, kind string, depth int) {
	if len(p.errs) >= maxErrors {
		return
	}
	items := node
	itemKind, isList := strings.CutSuffix(ChildText(node, "kind"), "List")
	if isList && Child(node, "items") != nil {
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
		p.add(unaliased(item), apiVersion, kind, depth+1)
	}
}

// checkList checks the keys of a List itself. If a --- is missing after a List, the next object's keys end up among
// them.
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
	if kind != "" && node.Kind == yaml.MappingNode && Child(node, "kind") == nil && Child(node, "apiVersion") == nil {
		node.Content = append(node.Content, textNode("apiVersion"), textNode(apiVersion))
		node.Content = append(node.Content, textNode("kind"), textNode(kind))
	}
	if p.edit != nil {
		edited, err := p.edit(node)
		if err != nil {
			return nil, err
		}
		node = edited
	}
	value, err := p.document(node)
	if err != nil {
		return nil, err
	}
	fields, ok := value.(map[string]any)
	if !ok {
		return nil, p.at(node).Errorf("this document is not a Kubernetes object")
	}
	object := &Object{Position: p.at(node), Sensitive: p.secret}
	if err := object.identify(fields); err != nil {
		return nil, object.Position.Errorf("%w", err)
	}
	// If the kind comes from a merge key, the object has not been recognized as a Secret yet.
	if object.GroupKind() == Secret && !object.Sensitive {
		object.Sensitive = true
		if err := checkSecretKeys(p.file, node, ""); err != nil {
			return nil, err
		}
	}
	if err := checkText(object, fields); err != nil {
		return nil, err
	}
	if err := object.fill(fields); err != nil {
		return nil, object.Position.Errorf("%s: %w", object.ID, err)
	}
	return object, nil
}

func textNode(text string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Style: yaml.DoubleQuotedStyle, Value: text}
}
