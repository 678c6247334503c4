package channel

import (
	"context"
	"encoding/base64"
	"errors"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"channeld.io/channeld/internal/render/variables/substitute"
	"channeld.io/channeld/pkg/channel/spec"
	"channeld.io/channeld/pkg/manifest"
)

func (l *loader) readVariables(ctx context.Context, source spec.VariableSource, into map[string]variable) error {
	if source.File != "" {
		return l.readVariableFile(ctx, source.File, into)
	}
	if own := l.environment.assumed.sources[source.Object]; own != nil {
		return addData(own.Unstructured(), false, into)
	}
	if l.SkipSecrets && source.Object.GroupKind() == manifest.Secret {
		l.environment.incomplete = true
		return nil
	}
	if l.Cluster == nil {
		return errors.New("the source does not declare it, and no cluster is asked: give the values with --var or a file")
	}
	object, err := l.Cluster.Object(ctx, source.Object)
	switch {
	case err != nil:
		return err
	case object == nil:
		return errors.New("it is neither in the source nor in the cluster: create it")
	}
	return addData(object, false, into)
}

// addData takes the variables of a ConfigMap or a Secret.
func addData(object *unstructured.Unstructured, sensitive bool, into map[string]variable) error {
	isSecret := object.GetKind() == manifest.Secret.Kind
	sensitive = sensitive || isSecret || object.GetAnnotations()[manifest.SensitiveAnnotation] != ""
	data, _ := object.Object["data"].(map[string]any)
	for name, stored := range data {
		value, _ := stored.(string)
		if isSecret {
			decoded, err := base64.StdEncoding.DecodeString(value)
			if err != nil {
				return err
			}
			value = string(decoded)
		}
		into[name] = variable{value, true, sensitive}
	}
	return nil
}

// startsAsEnv is true of NAME=VALUE after any comments.
var startsAsEnv = regexp.MustCompile(`^(\s*#.*\n)*\s*(export\s+)?[\w.-]+\s*=`)

func (l *loader) readVariableFile(ctx context.Context, file string, into map[string]variable) error {
	local := &loader{fsys: &mounts{source: l.Variables.Files}}
	at, err := local.enter(place{real: "."}, file)
	if err != nil {
		return err
	}
	data, err := local.read(at)
	if err != nil {
		return err
	}
	format, ciphertext := encryptionOf(file, data)
	if format != "" {
		key := cacheKey{name: "(variables)" + file}
		last, _ := l.Cache.get(key)
		r := l.newRender(ctx, place{}, "", last.inputs)
		found := r.runDecrypt(format, ciphertext)
		l.Cache.put(key, cacheEntry{inputs: r.inputs})
		if found.err != nil {
			return found.err
		}
		data, l.environment.incomplete = found.plain, l.environment.incomplete || l.SkipSecrets
	}
	text, err := manifest.Text(data)
	switch {
	case err != nil:
		return err
	case startsAsEnv.Match(text):
		return addEnv(file, string(text), format != "", into)
	}
	return addYAML(file, text, format != "", into)
}

func addEnv(file, text string, sensitive bool, into map[string]variable) error {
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
		case opensQuote(value):
			return at.Errorf("a quoted value does not end on its line: for several lines, write the file as YAML")
		case strings.Contains(value, " #"):
			return at.Errorf("what follows the # may be a comment or a part of the value: put a comment on its own line, or quote the value")
		}
		into[name] = variable{value, true, sensitive}
	}
	return nil
}

// addYAML takes a mapping of names to values, or the manifests of ConfigMaps and Secrets.
func addYAML(file string, text []byte, sensitive bool, into map[string]variable) error {
	objects, err := manifest.Parse(file, text)
	if !errors.Is(err, manifest.ErrNotManifest) {
		for _, object := range objects {
			if object.GroupKind() != manifest.ConfigMap && object.GroupKind() != manifest.Secret {
				return object.Position.Errorf("%s is no ConfigMap or Secret", object.ID)
			}
			err = errors.Join(err, addData(object.Unstructured(), sensitive, into))
		}
		if err != nil && sensitive {
			return errors.New("it does not parse, in words that may quote a sensitive value and so are not shown")
		}
		return err
	}
	documents, err := manifest.Reader{}.Documents(file, text)
	for _, document := range documents {
		if document.Kind != yaml.MappingNode {
			return manifest.Position{File: file, Line: document.Line}.Errorf("write NAME=VALUE on each line, or NAME: VALUE")
		}
		for pair := range slices.Chunk(document.Content, 2) {
			name := pair[0].Value
			if !substitute.IsName(name) || manifest.Child(document, name).Kind != yaml.ScalarNode {
				return manifest.Position{File: file, Line: pair[0].Line}.Errorf("a variable has a name of letters, digits and _, and one value")
			}
			into[name] = variable{manifest.ChildText(document, name), true, sensitive}
		}
	}
	return err
}
