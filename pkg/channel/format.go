package channel

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"channeld.io/channeld/internal/base/suggest"
	"channeld.io/channeld/pkg/channel/spec"
	"channeld.io/channeld/pkg/manifest"
)

// addonsFile is kOps' kind: Addons. Entries are decoded one by one, so that a
// mistake in one spoils no other.
type addonsFile struct {
	APIVersion string    `yaml:"apiVersion"`
	Kind       string    `yaml:"kind"`
	Metadata   yaml.Node `yaml:"metadata"`
	Spec       struct {
		Addons []yaml.Node `yaml:"addons"`
	} `yaml:"spec"`
}

type addonEntry struct {
	Name               string             `yaml:"name"`
	Namespace          string             `yaml:"namespace"`
	Selector           map[string]string  `yaml:"selector"`
	ID                 string             `yaml:"id"`
	Version            string             `yaml:"version"` // accepted; kOps no longer acts on it either
	Manifest           string             `yaml:"manifest"`
	Helm               *helmEntry         `yaml:"helm"`
	ManifestHash       string             `yaml:"manifestHash"`
	KubernetesVersion  string             `yaml:"kubernetesVersion"`
	Prune              *PruneSpec         `yaml:"prune"`
	NeedsPKI           bool               `yaml:"needsPKI"`
	NeedsRollingUpdate spec.RollingUpdate `yaml:"needsRollingUpdate"`
	DependsOn          []string           `yaml:"dependsOn"`
	Wait               bool               `yaml:"wait"`
	RollbackAfter      string             `yaml:"rollbackAfter"`
	Migrates           string             `yaml:"migrates"`
}

var kindAddons = regexp.MustCompile(`(?m)^\W{0,8}kind\W+Addons\b`)

// sniffChannel recognises a channel file, also one that is broken or misspelt:
// taken for a manifest, it would turn every directory beside it into an addon.
func (d *document) sniffChannel(reader manifest.Reader, data []byte) bool {
	text, err := manifest.Text(data)
	if err != nil || !bytes.Contains(text, []byte("Addons")) && !bytes.Contains(text, []byte("addons:")) {
		return false
	}
	roots, err := reader.Documents(d.name, text)
	at := slices.IndexFunc(roots, resemblesChannel)
	switch {
	case err != nil:
		d.isChannel, d.err = at >= 0 || kindAddons.Match(text), err
	case at >= 0 && len(roots) > 1:
		d.isChannel, d.err = true, manifest.Position{File: d.name, Line: roots[1].Line}.Errorf("a channel file holds one document")
	case at >= 0 && manifest.Encryption(d.name, text) != "":
		d.isChannel, d.err = true, fmt.Errorf("%s: a channel file cannot be encrypted: put a chart's secret values in an encrypted file, under valuesFiles", d.name)
	case at >= 0:
		d.isChannel, d.root = true, roots[0]
	}
	return d.isChannel
}

func resemblesChannel(root *yaml.Node) bool {
	group, _, grouped := strings.Cut(manifest.ChildText(root, "apiVersion"), "/")
	if grouped && !strings.HasSuffix(group, "k8s.io") && !strings.HasSuffix(group, "channeld.io") {
		return false // somebody's custom resource
	}
	return manifest.ChildText(root, "kind") == "Addons" || !grouped && manifest.Child(manifest.Child(root, "spec"), "addons") != nil
}

// decodeStrictly fills target from node and reports every key that it lacks.
func decodeStrictly[T any](file string, node *yaml.Node, target *T) error {
	err := node.Decode(target)
	typeErr, mistyped := errors.AsType[*yaml.TypeError](err)
	if err != nil && !mistyped {
		return manifest.Position{File: file, Line: node.Line}.Errorf("%w", err)
	}
	errs := unknownKeys(file, node, reflect.TypeFor[T]())
	if mistyped {
		for _, problem := range typeErr.Errors {
			errs = append(errs, errors.New(file+":"+typeProblem.ReplaceAllString(strings.TrimPrefix(problem, "line "), "this value has the wrong type")))
		}
	}
	return errors.Join(errs...)
}

// typeProblem is the part of the decoder's message that quotes the value, which
// may be a URL with credentials, and names Go types.
var typeProblem = regexp.MustCompile(`(?s)cannot unmarshal .*`)

func unknownKeys(file string, node *yaml.Node, shape reflect.Type) []error {
	var errs []error
	switch {
	case shape == reflect.TypeFor[yaml.Node]():
	case node.Kind == yaml.AliasNode:
		return unknownKeys(file, node.Alias, shape)
	case shape.Kind() == reflect.Pointer:
		return unknownKeys(file, node, shape.Elem())
	case shape.Kind() == reflect.Slice && node.Kind == yaml.SequenceNode:
		for _, item := range node.Content {
			errs = append(errs, unknownKeys(file, item, shape.Elem())...)
		}
	case shape.Kind() == reflect.Struct && node.Kind == yaml.MappingNode:
		var known []string
		for field := range shape.Fields() {
			known = append(known, field.Tag.Get("yaml"))
		}
		for pair := range slices.Chunk(node.Content, 2) {
			key, value := pair[0], pair[1]
			if at := slices.Index(known, key.Value); at >= 0 {
				errs = append(errs, unknownKeys(file, value, shape.Field(at).Type)...)
			} else if key.Tag == "!!merge" {
				errs = append(errs, unknownKeys(file, value, shape)...)
			} else {
				errs = append(errs, manifest.Position{File: file, Line: key.Line}.Errorf("unknown key %q%s", key.Value, suggest.Near(key.Value, known)))
			}
		}
	}
	return errs
}
