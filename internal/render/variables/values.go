package variables

import (
	"encoding/base64"
	"errors"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"channeld.io/channeld/internal/base/untyped"
	"channeld.io/channeld/internal/render/secrets"
	"channeld.io/channeld/internal/render/variables/substitute"
	"channeld.io/channeld/pkg/manifest"
)

// values holds variables by name. A variable that is added later replaces an earlier variable.
type values map[string]Value

// addObject adds the data of a ConfigMap or a Secret.
func (v values) addObject(object *unstructured.Unstructured, sensitive bool) error {
	isSecret := object.GetKind() == manifest.Secret.Kind
	sensitive = sensitive || isSecret || object.GetAnnotations()[manifest.SensitiveAnnotation] != ""
	for name, stored := range untyped.Map(object.Object, "data") {
		text := untyped.Text(stored)
		if isSecret {
			decoded, err := base64.StdEncoding.DecodeString(text)
			if err != nil {
				return err
			}
			text = string(decoded)
		}
		v[name] = Value{Text: text, Set: true, Sensitive: sensitive}
	}
	return nil
}

// startsAsEnv matches a file whose first line, after any comments, is NAME=VALUE.
var startsAsEnv = regexp.MustCompile(`^(\s*#.*\n)*\s*(export\s+)?[\w.-]+\s*=`)

// addFile adds an env file, a YAML mapping of names to values, or manifests of ConfigMaps and Secrets.
func (v values) addFile(file string, data []byte, sensitive bool) error {
	text, err := manifest.Text(data)
	if err != nil {
		return err
	}
	if startsAsEnv.Match(text) {
		return v.addEnv(file, string(text), sensitive)
	}
	objects, err := manifest.Parse(file, text)
	if errors.Is(err, manifest.ErrNotManifest) {
		return v.addMapping(file, text, sensitive)
	}
	for _, object := range objects {
		if object.GroupKind() != manifest.ConfigMap && object.GroupKind() != manifest.Secret {
			return object.Position.Errorf("%s is no ConfigMap or Secret", object.ID)
		}
		err = errors.Join(err, v.addObject(object.Unstructured(), sensitive))
	}
	if err != nil && sensitive {
		return errors.New("it does not parse, in words that may quote a sensitive value and so are not shown")
	}
	return err
}

func (v values) addEnv(file, text string, sensitive bool) error {
	at := manifest.Position{File: file}
	for line := range strings.Lines(text) {
		at.Line++
		line = strings.TrimSpace(line)
		if line == "" || line[0] == '#' {
			continue
		}
		name, value, isPair := strings.Cut(strings.TrimPrefix(line, "export "), "=")
		name, value = strings.TrimSpace(name), strings.TrimSpace(value)
		isQuoted := len(value) > 1 && strings.IndexAny(value, `"'`) == 0 && value[0] == value[len(value)-1]
		switch {
		case !isPair || !substitute.IsName(name):
			return at.Errorf("this line is not NAME=VALUE with a name of letters, digits and _")
		case isQuoted:
			value = value[1 : len(value)-1]
		case secrets.OpensQuote(value):
			return at.Errorf("a quoted value does not end on its line: for several lines, write the file as YAML")
		case strings.Contains(value, " #"):
			return at.Errorf("what follows the # may be a comment or a part of the value: " +
				"put a comment on its own line, or quote the value")
		}
		v[name] = Value{Text: value, Set: true, Sensitive: sensitive}
	}
	return nil
}

func (v values) addMapping(file string, text []byte, sensitive bool) error {
	documents, err := manifest.Reader{}.Documents(file, text)
	for _, document := range documents {
		if document.Kind != yaml.MappingNode {
			at := manifest.Position{File: file, Line: document.Line}
			return at.Errorf("write NAME=VALUE on each line, or NAME: VALUE")
		}
		for pair := range slices.Chunk(document.Content, 2) {
			name := pair[0].Value
			if !substitute.IsName(name) || manifest.Child(document, name).Kind != yaml.ScalarNode {
				at := manifest.Position{File: file, Line: pair[0].Line}
				return at.Errorf("a variable has a name of letters, digits and _, and one value")
			}
			v[name] = Value{Text: manifest.ChildText(document, name), Set: true, Sensitive: sensitive}
		}
	}
	return err
}
