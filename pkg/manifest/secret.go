package manifest

import (
	"encoding/base64"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// isSecret reports whether a document is a Secret, or was probably meant to be a Secret. Its values must stay
// hidden even if its kind or apiVersion has a typo.
func isSecret(document *yaml.Node) bool {
	kind := strings.ToLower(ChildText(document, "kind"))
	isCore := !strings.Contains(ChildText(document, "apiVersion"), "/")
	hasData := Child(document, "data") != nil
	switch {
	case Child(document, "stringData") != nil:
		return true
	case kind == "secret" || kind == "secrets":
		return hasData || Child(document, "spec") == nil
	default:
		return isCore && hasData && kind != "" && kind != "configmap"
	}
}

// secretKey matches the keys that the server accepts in a Secret's data.
var secretKey = regexp.MustCompile(`^[-._a-zA-Z0-9]+$`)

// IsSecretKey reports whether the server accepts a key in a Secret's data.
func IsSecretKey(key string) bool { return secretKey.MatchString(key) }

// checkSecretKeys refuses a key of a Secret that may contain a value because of a typo, as in {password:hunter2}.
// Diffs and the server's messages show keys. So this check comes before all others, and its errors give only the
// line.
func checkSecretKeys(file string, node *yaml.Node, parent string) error {
	if node.Kind != yaml.MappingNode || parent == "managedFields" {
		return nil
	}
	for pair := range slices.Chunk(node.Content, 2) {
		key, value := unaliased(pair[0]), unaliased(pair[1])
		at := Position{file, pair[0].Line}
		name := key.Value
		if parent == "labels" || parent == "annotations" {
			name = strings.Replace(name, "/", "", 1)
		}
		isBare := node.Style == yaml.FlowStyle && value.Tag == "!!null" && value.Value == ""
		switch {
		case key.Tag == "!!merge":
			name = parent
		case key.Kind != yaml.ScalarNode:
			// Such a key is refused later, with better advice.
			continue
		case !IsSecretKey(name):
			return at.Errorf("a key of a Secret has other characters than letters, digits, -, _ and .: " +
				"is a space missing after a colon? It may hold a value, so it is not shown")
		case isBare:
			return at.Errorf("a key of a Secret has no value: " +
				`quote a value that holds a comma, and write "" for an empty one`)
		}
		if err := checkSecretKeys(file, value, name); err != nil {
			return err
		}
	}
	return nil
}

// foldStringData moves a Secret's stringData into its data, as the server would. The server does not record who
// owns a key that is sent as stringData, so channeld could neither see drift in that key nor remove it.
func foldStringData(secret map[string]any) error {
	data := stringMap(secret["data"])
	for key, value := range stringMap(secret["stringData"]) {
		if data == nil {
			data = map[string]string{}
		}
		data[key] = base64.StdEncoding.EncodeToString([]byte(value))
	}
	var problems []string
	for key, value := range data {
		decoded, err := base64.StdEncoding.DecodeString(value)
		switch {
		case strings.HasPrefix(value, ciphertext) || strings.HasPrefix(string(decoded), ciphertext):
			const format = "data %q is encrypted with SOPS, and the file lacks the sops section that decrypts it"
			problems = append(problems, fmt.Sprintf(format, key))
		case err != nil:
			problems = append(problems, fmt.Sprintf("data %q is not base64: encode it, or move it to stringData", key))
		}
	}
	delete(secret, "stringData")
	if data != nil {
		secret["data"] = data
	}
	return joinProblems(problems)
}
