package channel

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/pkg/channel/spec"
	"channeld.io/channeld/pkg/manifest"
)

// unknownValue stands for a value that has not been read. It passes for a number, and for base64.
const unknownValue = "1111"

var (
	encryptedValue = regexp.MustCompile(`ENC\[AES256_GCM,[^\]]*\]`)
	sopsVariable   = regexp.MustCompile(`(?m)^sops_.*\n?`)
)

// decryptBlind is Options.Decrypt with no key: it gives the file's shape, with unknown values.
func decryptBlind(_ context.Context, format manifest.SOPSFormat, ciphertext []byte) ([]byte, error) {
	if format == manifest.SOPSDotenv {
		return encryptedValue.ReplaceAll(sopsVariable.ReplaceAll(ciphertext, nil), []byte(unknownValue)), nil
	} else if format != manifest.SOPSYAML && format != manifest.SOPSJSON {
		return []byte(unknownValue), nil
	}
	documents, err := manifest.Reader{}.Documents("the file", ciphertext)
	if err != nil {
		return nil, err
	}
	for _, document := range documents {
		// What has its very kind encrypted is taken for a Secret.
		if manifest.IsCiphertext(manifest.ChildText(document, "kind")) {
			name := "encrypted-" + manifest.Hash(manifest.ChildText(document, "kind"))[:8]
			_ = document.Encode(map[string]any{"apiVersion": "v1", "kind": manifest.Secret.Kind, "metadata": map[string]string{"name": name}}) // it is all strings
		}
		if at := slices.Index(document.Content, manifest.Child(document, "sops")); at > 0 {
			document.Content = slices.Delete(document.Content, at-1, at+1)
		}
		blank(document)
	}
	return encodeDocuments(documents)
}

func blank(node *yaml.Node) {
	if node.Kind == yaml.ScalarNode && manifest.IsCiphertext(node.Value) {
		switch {
		case strings.HasSuffix(node.Value, "type:bool]"):
			node.Tag, node.Value, node.Style = "!!bool", "true", 0
		case strings.HasSuffix(node.Value, "type:str]"):
			node.Value, node.Style = unknownValue, yaml.DoubleQuotedStyle
		default:
			node.Tag, node.Value, node.Style = "!!int", unknownValue, 0
		}
	}
	for _, child := range node.Content {
		blank(child)
	}
}

// skipSecrets marks Secrets as not to be applied, and the hooks of a release that has
// sensitive values, since there is no telling whether they are due. It returns a notice.
func skipSecrets(addons []*Addon) string {
	var secrets, partial []string
	hooks := 0
	for _, addon := range addons {
		unsure := sets.New[manifest.ReleaseKey]()
		for _, object := range addon.Objects {
			if object.Release != "" && (object.Sensitive || object.Annotations[manifest.SensitiveAnnotation] != "") {
				unsure.Insert(object.Release)
			}
		}
		for i, object := range addon.Objects {
			switch {
			case object.Skip != "":
				continue
			case object.GroupKind() == manifest.Secret:
				secrets = append(secrets, object.String())
			case object.Hook != nil && unsure.Has(object.Release):
				hooks++
			default:
				if object.Annotations[manifest.SensitiveAnnotation] != "" {
					partial = append(partial, object.String())
				}
				continue
			}
			skipped := *object
			skipped.Skip = spec.SkippedSecret
			addon.Objects[i] = &skipped
		}
	}

	parts := []string{"whether any Secret would be created, changed or deleted"}
	if len(secrets) > 0 {
		parts[0] += ", such as " + some(secrets)
	}
	if len(partial) > 0 {
		parts = append(parts, "the sensitive fields of "+some(partial))
	}
	if hooks > 0 {
		parts = append(parts, "the hooks of charts with sensitive values")
	}
	return spec.SkippedSecret + " has left out " + strings.Join(parts, "; ")
}

func some(names []string) string {
	const shown = 10
	if len(names) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
	}
	return strings.Join(names, ", ")
}
