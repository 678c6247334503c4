package secrets

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"channeld.io/channeld/internal/render/variables/substitute"
	"channeld.io/channeld/internal/render/yamltext"
	"channeld.io/channeld/pkg/manifest"
)

// Use says what a file is read for, which decides how much of the file is sensitive.
type Use int

const (
	// AsData is for the input of a generator, or a file that a chart embeds. The whole file is sensitive.
	AsData Use = iota
	// AsManifest is for objects. Encrypted values are sensitive, except for the fields that identify an object.
	AsManifest
	// AsValues is for the values of a chart. Every encrypted value is sensitive.
	AsValues
)

// Edit says how to change the decrypted values of a file before a render sees them.
type Edit struct {
	Use Use
	// Placeholders replaces each value by a placeholder.
	Placeholders bool
	// Protect hides each ${ from substitution, because a password may contain ${.
	Protect bool
}

var (
	envValue = regexp.MustCompile(`=.*`)
	// identity matches the paths of the fields which say what an object is and how channeld treats it.
	identity = regexp.MustCompile(
		`^(\.items\[\])?\.(apiVersion|kind|metadata\.(name|namespace|annotations\.channeld\.io/.*))$`)

	errOtherShape = errors.New("sops has returned other keys than the file has")
)

// Apply returns the plain text of a file with the edit made to each value that was encrypted.
func (e Edit) Apply(file Encrypted, plain []byte) ([]byte, error) {
	e.Protect = e.Protect && substitute.Needed(plain) && utf8.Valid(plain)
	switch {
	case !e.Protect && !e.Placeholders:
		return plain, nil
	case file.Format == manifest.SOPSDotenv:
		editValue := func(value []byte) []byte { return []byte("=" + e.text(string(value[1:]))) }
		return envValue.ReplaceAllFunc(plain, editValue), nil
	case e.Use == AsData || file.Format != manifest.SOPSYAML && file.Format != manifest.SOPSJSON:
		return []byte(e.text(string(plain))), nil
	}
	return e.documents(file, plain)
}

func (e Edit) text(value string) string {
	if e.Placeholders {
		value = manifest.Placeholder(value)
	}
	if e.Protect {
		value = string(substitute.Protect([]byte(value)))
	}
	return value
}

func (e Edit) documents(file Encrypted, plain []byte) ([]byte, error) {
	encrypted, err := manifest.Reader{}.Documents(file.Name, file.Ciphertext)
	if err != nil {
		return nil, err
	}
	decrypted, err := manifest.Reader{}.Documents(file.Name, plain)
	if err != nil {
		return nil, err
	}
	if len(decrypted) != len(encrypted) {
		return nil, fmt.Errorf("%s: %w", file.Name, errOtherShape)
	}
	for i, document := range decrypted {
		e.node(encrypted[i], document, "")
	}
	return yamltext.Encode(decrypted)
}

// node edits a decrypted node, and compares it with the same node in the ciphertext. To be safe,
// a value that cannot be found in the ciphertext counts as encrypted.
func (e Edit) node(encrypted, node *yaml.Node, path string) {
	switch node.Kind {
	case yaml.MappingNode:
		for pair := range slices.Chunk(node.Content, 2) {
			e.node(manifest.Child(encrypted, pair[0].Value), pair[1], path+"."+pair[0].Value)
		}
	case yaml.SequenceNode:
		for i, item := range node.Content {
			var counterpart *yaml.Node
			if encrypted != nil && len(encrypted.Content) == len(node.Content) {
				counterpart = encrypted.Content[i]
			}
			e.node(counterpart, item, path+"[]")
		}
	case yaml.ScalarNode:
		wasEncrypted := encrypted == nil || manifest.IsCiphertext(encrypted.Value)
		if wasEncrypted && (e.Use != AsManifest || !identity.MatchString(path)) {
			e.scalar(node, path)
		}
	default: // An alias is edited where its anchor is.
	}
}

// scalar keeps the type of a value, so that the second render succeeds where the first does.
func (e Edit) scalar(node *yaml.Node, path string) {
	switch {
	case node.Tag == "!!null" || node.Tag != "!!str" && !e.Placeholders:
	case node.Tag == "!!bool":
		node.Value = fmt.Sprint(node.Value != "true")
	case node.Tag == "!!int" || node.Tag == "!!float":
		node.Value = e.text(node.Value)
	case e.Use == AsManifest && strings.HasSuffix(path, ".literals[]"):
		key, value, _ := strings.Cut(node.Value, "=")
		node.Value, node.Style = key+"="+e.text(value), yaml.DoubleQuotedStyle
	default:
		node.Value, node.Tag, node.Style = e.text(node.Value), "!!str", yaml.DoubleQuotedStyle
	}
}
