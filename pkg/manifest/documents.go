package manifest

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Text returns data as UTF-8, going by its byte order mark if it has one.
func Text(data []byte) ([]byte, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return text, err
}

// Documents splits a YAML or JSON file into the syntax trees of its documents,
// leaving out empty ones. After a syntax error it returns those before it.
func Documents(file string, data []byte) (documents []*yaml.Node, err error) {
	err = eachDocument(file, data, func(document *yaml.Node) { documents = append(documents, document) })
	return documents, err
}

// eachDocument is Documents one at a time. A syntax tree is many times the size
// of its text, so a long stream must not be held whole.
func eachDocument(file string, data []byte, visit func(*yaml.Node)) error {
	text, err := Text(data)
	if err != nil {
		return Position{File: file}.Errorf("%w", err)
	}
	if !utf8.Valid(text) {
		at := bytes.IndexRune(text, utf8.RuneError)
		return Position{file, lineAt(text, at)}.Errorf("the text is not UTF-8: save the file as UTF-8")
	}
	// Files that were joined with cat keep their byte order marks.
	if mark := []byte("\n\uFEFF"); bytes.Contains(text, mark) {
		text = bytes.ReplaceAll(text, mark, mark[:1])
	}
	if start := bytes.TrimSpace(text); len(start) > 0 && (start[0] == '{' || start[0] == '[') {
		// YAML in flow style begins the same way.
		if documents, err := jsonDocuments(file, text); err == nil || strings.HasSuffix(strings.ToLower(file), ".json") {
			for _, document := range documents {
				visit(document)
			}
			return err
		}
	}
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return syntaxError(file, text, err)
		}
		if root := document.Content[0]; root.Tag != "!!null" {
			visit(root)
		}
	}
}

// Child returns the value of a key that is written in the mapping, or nil.
func Child(mapping *yaml.Node, key string) *yaml.Node {
	if mapping == nil || mapping.Kind != yaml.MappingNode {
		return nil
	}
	for i := 0; i+1 < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == key {
			return unaliased(mapping.Content[i+1])
		}
	}
	return nil
}

// ChildText returns the text of a key's value, or "" if there is none.
func ChildText(mapping *yaml.Node, key string) string {
	if child := Child(mapping, key); child != nil && child.Tag != "!!null" {
		return child.Value
	}
	return ""
}

func unaliased(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}
