package substitute

import (
	"encoding/base64"
	"errors"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"channeld.io/channeld/pkg/manifest"
)

// Tree says how to substitute in one document.
type Tree struct {
	File string
	// Lookup is nil if nothing is to be substituted. Substitute then only undoes Protect.
	Lookup Lookup
	// TypeOf, if set, is asked for a field whose value could be read in two ways.
	TypeOf func(Path) (FieldType, error)
	// Quoted, if set, reports whether a text was written in quotes. It is for nodes that have lost their style.
	Quoted func(text string) bool
	// Encoded names the top-level mapping, if any, whose values are text in base64.
	Encoded string
	// Secret is set for a Secret. Errors then leave out anything that may be part of a password.
	Secret bool
}

// Substitute returns a document with its variables replaced. It changes no node,
// since an alias may share one.
func (t Tree) Substitute(document *yaml.Node) (*yaml.Node, error) { return t.node(document, nil) }

func (t Tree) node(node *yaml.Node, path Path) (*yaml.Node, error) {
	switch node.Kind {
	case yaml.AliasNode:
		return t.node(node.Alias, path)
	case yaml.ScalarNode:
		return t.scalar(node, path, false)
	default:
		return t.collection(node, path)
	}
}

func (t Tree) collection(node *yaml.Node, path Path) (*yaml.Node, error) {
	edited := *node
	edited.Anchor, edited.Content = "", make([]*yaml.Node, len(node.Content))
	for i, child := range node.Content {
		var err error
		switch {
		case node.Kind == yaml.SequenceNode:
			edited.Content[i], err = t.node(child, append(slices.Clip(path), Item))
		case i%2 == 0:
			edited.Content[i], err = t.scalar(child, path, true)
		case node.Content[i-1].Tag == "!!merge":
			edited.Content[i], err = t.node(child, path)
		default:
			edited.Content[i], err = t.node(child, append(slices.Clip(path), node.Content[i-1].Value))
		}
		if err != nil {
			return nil, err
		}
	}
	return &edited, nil
}

func (t Tree) scalar(node *yaml.Node, path Path, isKey bool) (*yaml.Node, error) {
	text := node.Value
	isEncoded := !isKey && len(path) == 2 && path[0] == t.Encoded
	if isEncoded {
		decoded, _ := base64.StdEncoding.DecodeString(text) // Invalid base64 is refused later.
		text = string(decoded)
	}
	if node.Kind != yaml.ScalarNode || !Needed([]byte(text)) {
		return node, nil
	}
	value, err := Text(text, t.Lookup)
	if err != nil {
		return nil, t.explain(node, err)
	}
	edited := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Style: yaml.DoubleQuotedStyle, Value: value, Line: node.Line}
	if isEncoded {
		edited.Value = base64.StdEncoding.EncodeToString([]byte(value))
	}
	if isKey || isEncoded {
		return edited, nil
	}
	tag, err := t.tagFor(node, value, path)
	if err != nil {
		return nil, t.explain(node, err)
	}
	if tag != edited.Tag {
		edited.Tag, edited.Style = tag, 0
	}
	return edited, nil
}

// integer and fraction match only numbers that are printed the same after parsing, unlike 004 and 1.10.
var (
	integer  = regexp.MustCompile(`^(0|-?[1-9]\d{0,17})$`)
	fraction = regexp.MustCompile(`^-?(0|[1-9]\d{0,7})\.\d{0,6}[1-9]$`)
	decimal  = regexp.MustCompile(`^-?(0|[1-9]\d*)\.\d+$`)
)

// tagFor returns the YAML tag of a substituted value, which follows the type of the field. If the
// type is unknown, a value that was written in quotes is a string.
func (t Tree) tagFor(written *yaml.Node, value string, path Path) (string, error) {
	var tag string
	needs := Number
	switch {
	case value == "true" || value == "false":
		tag, needs = "!!bool", Boolean
	case integer.MatchString(value):
		tag = "!!int"
	case decimal.MatchString(value):
		tag = "!!float"
	default:
		return "!!str", nil
	}
	fieldType := Unknown
	if t.TypeOf != nil {
		var err error
		fieldType, err = t.TypeOf(path)
		if err != nil {
			return "", err
		}
	}
	quoted := written.Style != 0
	if t.Quoted != nil {
		quoted = t.Quoted(written.Value)
	}
	looksLikeTag := !quoted && !path.holdsText() && (tag != "!!float" || fraction.MatchString(value))
	if fieldType == needs || fieldType == Unknown && looksLikeTag {
		return tag, nil
	}
	return "!!str", nil
}

func (t Tree) explain(node *yaml.Node, err error) error {
	if unset, ok := errors.AsType[*UnsetError](err); ok && t.Secret && unset.Name != strings.ToUpper(unset.Name) {
		err = errors.New("a variable is not set, whose name may be part of a value and so is not shown: " + advice)
	}
	return manifest.Position{File: t.File, Line: node.Line}.Errorf("%w", err)
}
