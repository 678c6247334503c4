package manifest

import (
	"bytes"
	"errors"
	"io"
	"regexp"
	"strconv"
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
func Documents(file string, data []byte) ([]*yaml.Node, error) {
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
	if start := bytes.TrimSpace(text); len(start) > 0 && (start[0] == '{' || start[0] == '[') {
		documents, err := jsonDocuments(file, text)
		if err == nil || strings.HasSuffix(strings.ToLower(file), ".json") {
			return documents, err
		}
	}
	return yamlDocuments(file, text)
}

func yamlDocuments(file string, text []byte) ([]*yaml.Node, error) {
	var documents []*yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	for {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return documents, syntaxError(file, text, err)
		}
		if root := document.Content[0]; root.Tag != "!!null" {
			documents = append(documents, root)
		}
	}
}

var (
	parserMessage = regexp.MustCompile(`(?s)^yaml: (?:line (\d+): )?(.*)`)
	unknownAnchor = regexp.MustCompile(`^unknown anchor '(.*)' referenced`)
	templateLine  = regexp.MustCompile(`(?m)^\s*\{\{|:\s+\{\{`)
)

func syntaxError(file string, text []byte, err error) error {
	at, cause := Position{File: file, Line: 1}, err.Error()
	if match := parserMessage.FindStringSubmatch(cause); match != nil {
		cause = match[2]
		if line, err := strconv.Atoi(match[1]); err == nil {
			at.Line = line
		}
	}
	// The name of the anchor may be a password that begins with an asterisk.
	if match := unknownAnchor.FindStringSubmatch(cause); match != nil {
		at.Line = lineAt(text, bytes.Index(text, []byte("*"+match[1])))
		cause = "a value begins with * and names no anchor: quote it"
	}
	if strings.HasPrefix(cause, "control characters") {
		at.Line = lineAt(text, bytes.IndexFunc(text, func(r rune) bool { return r < ' ' && !strings.ContainsRune("\t\r\n", r) }))
	}
	if templateLine.Match(text) {
		cause += "; " + templateAdvice
	}
	return at.Errorf("invalid YAML: %s", cause)
}

const templateAdvice = "if this is a Helm template, render it first, or name it in .channeldignore"

func lineAt(text []byte, offset int) int {
	return 1 + bytes.Count(text[:max(0, min(offset, len(text)))], []byte("\n"))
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
