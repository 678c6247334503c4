package secrets

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"channeld.io/channeld/internal/render/yamltext"
	"channeld.io/channeld/pkg/manifest"
)

// UnknownValue replaces a value that has not been read. It is valid as a number and as base64.
const UnknownValue = "1111"

var (
	encryptedValue = regexp.MustCompile(`ENC\[AES256_GCM,[^\]]*\]`)
	sopsVariable   = regexp.MustCompile(`(?m)^sops_.*\n?`)
)

// DecryptWithoutKey is a DecryptFunc that needs no key. It returns the structure of the file,
// with UnknownValue for each encrypted value.
func DecryptWithoutKey(_ context.Context, format manifest.SOPSFormat, ciphertext []byte) ([]byte, error) {
	if format == manifest.SOPSDotenv {
		return encryptedValue.ReplaceAll(sopsVariable.ReplaceAll(ciphertext, nil), []byte(UnknownValue)), nil
	} else if format != manifest.SOPSYAML && format != manifest.SOPSJSON {
		return []byte(UnknownValue), nil
	}
	documents, err := manifest.Reader{}.Documents("the file", ciphertext)
	if err != nil {
		return nil, err
	}
	for _, document := range documents {
		// If even the kind is encrypted, the object is assumed to be a Secret.
		if kind := manifest.ChildText(document, "kind"); manifest.IsCiphertext(kind) {
			metadata := map[string]string{"name": "encrypted-" + manifest.Hash(kind)[:8]}
			// Encoding strings cannot fail.
			_ = document.Encode(map[string]any{"apiVersion": "v1", "kind": manifest.Secret.Kind, "metadata": metadata})
		}
		if at := slices.Index(document.Content, manifest.Child(document, "sops")); at > 0 {
			document.Content = slices.Delete(document.Content, at-1, at+1)
		}
		replaceCiphertext(document)
	}
	return yamltext.Encode(documents)
}

func replaceCiphertext(node *yaml.Node) {
	if node.Kind == yaml.ScalarNode && manifest.IsCiphertext(node.Value) {
		switch {
		case strings.HasSuffix(node.Value, "type:bool]"):
			node.Tag, node.Value, node.Style = "!!bool", "true", 0
		case strings.HasSuffix(node.Value, "type:str]"):
			node.Value, node.Style = UnknownValue, yaml.DoubleQuotedStyle
		default:
			node.Tag, node.Value, node.Style = "!!int", UnknownValue, 0
		}
	}
	for _, child := range node.Content {
		replaceCiphertext(child)
	}
}
