// Package yamltext turns parsed YAML back into text, for a renderer that has edited the nodes.
package yamltext

import (
	"bytes"

	"go.yaml.in/yaml/v3"
)

// Encode returns the documents as one YAML stream.
func Encode(documents []*yaml.Node) ([]byte, error) {
	var text bytes.Buffer
	encoder := yaml.NewEncoder(&text)
	for _, document := range documents {
		if err := encoder.Encode(document); err != nil {
			return nil, err
		}
	}
	return text.Bytes(), nil
}
