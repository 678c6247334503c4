package manifest

import (
	"bytes"
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Text converts data to UTF-8. A byte order mark, if there is one, tells the encoding.
func Text(data []byte) ([]byte, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return text, err
}

// Reader reads files within a budget.
type Reader struct {
	// Spend is called with each cost before the work is done, and an error from it stops the reading. See
	// [Budget.Spend]. If Spend is nil, each file has a Budget of its own.
	Spend func(Cost) error
	// Edit, if set, is given the syntax tree of each object, and returns the tree to read in its place.
	Edit func(object *yaml.Node) (*yaml.Node, error)
	// LastKeyWins accepts a key that is repeated within an object, as Helm does.
	LastKeyWins bool
}

// Documents splits a YAML or JSON file into the syntax trees of its documents, and leaves out empty documents.
// After a syntax error it returns the documents before the error. The aliases in the trees form no cycle, and their
// cost has been spent from the budget.
func (r Reader) Documents(file string, data []byte) (documents []*yaml.Node, err error) {
	err = r.eachDocument(file, data, func(document *yaml.Node) { documents = append(documents, document) })
	return documents, err
}

// eachDocument is like Documents, but passes one document at a time. A syntax tree is many times larger than its
// text, so the trees of a long file must not all be in memory together.
func (r Reader) eachDocument(file string, data []byte, visit func(*yaml.Node)) error {
	if r.Spend == nil {
		r.Spend = new(Budget).Spend
	}
	text, err := cleanText(file, data)
	if err != nil {
		return err
	}
	values, largest := countValues(text)
	if largest > MaxDocumentValues {
		return Position{File: file}.Errorf("%w", errDocumentTooLarge)
	}
	if err := r.Spend(Cost{Values: values}); err != nil {
		return Position{File: file}.Errorf("%w", err)
	}
	if start := bytes.TrimSpace(text); len(start) > 0 && (start[0] == '{' || start[0] == '[') {
		// YAML in flow style begins in the same way, so a file that is not JSON is tried as YAML.
		documents, err := jsonDocuments(file, text)
		if err == nil || strings.HasSuffix(strings.ToLower(file), ".json") {
			for _, document := range documents {
				visit(document)
			}
			return err
		}
	}
	return r.eachYAMLDocument(file, text, visit)
}

func cleanText(file string, data []byte) ([]byte, error) {
	text, err := Text(data)
	if err != nil {
		return nil, Position{File: file}.Errorf("%w", err)
	}
	if !utf8.Valid(text) {
		at := bytes.IndexRune(text, utf8.RuneError)
		return nil, Position{file, lineAt(text, at)}.Errorf("the text is not UTF-8: save the file as UTF-8")
	}
	// Files that were joined with cat keep their byte order marks.
	if mark := []byte("\n\uFEFF"); bytes.Contains(text, mark) {
		text = bytes.ReplaceAll(text, mark, mark[:1])
	}
	return text, nil
}

func (r Reader) eachYAMLDocument(file string, text []byte, visit func(*yaml.Node)) error {
	// kubectl also adds the missing line break. It makes a difference if the file ends in a block of text.
	if !bytes.HasSuffix(text, []byte("\n")) {
		text = append(slices.Clip(text), '\n')
	}
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	sizes := aliasSizes{}
	for {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return syntaxError(file, text, err)
		}
		root := document.Content[0]
		expansion, cycle := sizes.expansion(root)
		if cycle != nil {
			return Position{file, cycle.Line}.Errorf("an alias is used inside its own anchor")
		}
		if err := r.Spend(Cost{Expansion: expansion}); err != nil {
			return Position{file, root.Line}.Errorf("%w", err)
		}
		if root.Tag != "!!null" {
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

// ReadText returns a file that holds one value, such as a token, without the white space around it.
func ReadText(file string) (string, error) {
	data, err := os.ReadFile(file)
	if err != nil {
		return "", err
	}
	text, err := Text(data)
	return strings.TrimSpace(string(text)), err
}
