package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// jsonReader builds YAML syntax trees from JSON. A YAML parser cannot do this, because it refuses surrogate pairs,
// and documents with no separator between them. Decoding into maps would lose line numbers and repeated keys.
type jsonReader struct {
	decoder *json.Decoder
	text    []byte
	offset  int
	line    int
}

func jsonDocuments(file string, text []byte) ([]*yaml.Node, error) {
	r := jsonReader{decoder: json.NewDecoder(bytes.NewReader(text)), text: text, line: 1}
	r.decoder.UseNumber()
	var documents []*yaml.Node
	for len(bytes.TrimSpace(text[r.decoder.InputOffset():])) > 0 {
		document, err := r.node(0)
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			end := Position{file, lineAt(text, len(text))}
			return documents, end.Errorf("invalid JSON: the file ends in the middle of a value")
		} else if err != nil {
			return documents, Position{file, r.advance()}.Errorf("invalid JSON: %w", err)
		}
		documents = append(documents, document)
	}
	return documents, nil
}

// advance returns the line that the decoder has reached.
func (r *jsonReader) advance() int {
	offset := int(r.decoder.InputOffset())
	r.line += bytes.Count(r.text[r.offset:offset], []byte("\n"))
	r.offset = offset
	return r.line
}

func (r *jsonReader) node(depth int) (*yaml.Node, error) {
	if depth > maxDepth {
		return nil, errTooDeep
	}
	token, err := r.decoder.Token()
	if err != nil {
		return nil, err
	}
	node := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null", Line: r.advance()}
	switch token := token.(type) {
	case string:
		node.Tag, node.Value, node.Style = "!!str", token, yaml.DoubleQuotedStyle
	case bool:
		node.Tag, node.Value = "!!bool", strconv.FormatBool(token)
	case json.Number:
		node.Tag, node.Value = "!!int", token.String()
		if strings.ContainsAny(node.Value, ".eE") {
			node.Tag = "!!float"
		}
	case json.Delim:
		node.Kind, node.Tag = yaml.SequenceNode, "!!seq"
		if token == '{' {
			node.Kind, node.Tag = yaml.MappingNode, "!!map"
		}
		for r.decoder.More() {
			child, err := r.node(depth + 1)
			if err != nil {
				return nil, err
			}
			node.Content = append(node.Content, child)
		}
		_, err = r.decoder.Token()
	}
	return node, err
}
