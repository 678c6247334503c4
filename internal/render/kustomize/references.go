package kustomize

import (
	"errors"
	"path"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/internal/render/files"
	"channeld.io/channeld/internal/render/secrets"
	"channeld.io/channeld/pkg/address"
	"channeld.io/channeld/pkg/manifest"
)

// These are the keys under which a kustomization, or the configuration of a built-in plugin,
// names files. They are in lower case, because kustomize matches keys in any letter case.
var (
	resourceKeys = []string{"resources", "bases", "components"}
	pluginKeys   = []string{"generators", "transformers", "validators"}
	patchKeys    = append([]string{"path", "paths", "patchesstrategicmerge", "configurations"}, pluginKeys...)
	dataKeys     = []string{"files", "envs", "env", "crds", "targetfilepath"}
	chartKeys    = []string{"helmcharts", "helmchartinflationgenerator"}
)

// generatorKey matches the KEY= that may come before the name of a generator's file.
var generatorKey = regexp.MustCompile(`^[^=/?]*=`)

// references checks the files that kustomizations name, before kustomize reads them. It tells the
// view what each file is used for, and refuses anything that kustomize would fetch or run.
type references struct {
	reader *files.Reader
	parser manifest.Reader
	view   *view

	// handled holds the references that kustomize will not see, because they have been rewritten.
	handled sets.Set[reference]
	// missing is the error for a resource that does not exist. It is clearer than kustomize's error.
	missing error
}

// reference is a path or an address as it is written in the file with a real path.
type reference struct{ file, value string }

// skip exempts some values in a file from the checks.
func (r *references) skip(file files.Place, values []string) {
	for _, value := range values {
		r.handled.Insert(reference{file.Real, value})
	}
}

// check visits every value under a node. key is the key that the node is under, in lower case.
func (r *references) check(file files.Place, key string, node *yaml.Node) error {
	var errs []error
	at := manifest.Position{File: file.Shown, Line: node.Line}
	switch node.Kind {
	case yaml.AliasNode:
		return r.check(file, key, node.Alias)
	case yaml.MappingNode:
		if manifest.ChildText(node, "kind") == "HelmChartInflationGenerator" {
			return at.Errorf("list this chart under helmCharts in the kustomization")
		}
		if key == "secretgenerator" || manifest.ChildText(node, "kind") == "SecretGenerator" {
			r.noteSecretEnvs(file, node)
			errs = append(errs, secrets.CheckLiterals(file.Shown, manifest.Child(node, "literals")))
		}
		for pair := range slices.Chunk(node.Content, 2) {
			errs = append(errs, r.check(file, strings.ToLower(pair[0].Value), pair[1]))
		}
	case yaml.SequenceNode:
		if slices.Contains(chartKeys, key) {
			return nil // The values of a chart may have any keys.
		}
		for _, item := range node.Content {
			errs = append(errs, r.check(file, key, item))
		}
	default:
		return r.checkValue(file, at, key, node.Value)
	}
	return errors.Join(errs...)
}

func (r *references) checkValue(file files.Place, at manifest.Position, key, value string) error {
	isManifest := slices.Contains(resourceKeys, key) || slices.Contains(patchKeys, key)
	namesFile := isManifest || slices.Contains(dataKeys, key)
	switch {
	case r.handled.Has(reference{file.Real, value}):
	case key == "patch" || isManifest && strings.ContainsAny(value, "\n{"):
		return r.checkInline(file, key, value)
	case namesFile && address.IsRemoteResource(generatorKey.ReplaceAllString(value, "")):
		return at.Errorf("what %s names here is remote, and is not fetched in this place: copy it into the source", key)
	case isManifest && leavesTree(file, value):
		return at.Errorf("%s: %w", value, files.ErrOutside)
	case isManifest:
		if target, err := r.reader.Enter(file.Dir(), value); err == nil {
			r.view.manifests[target.Real] = key
		} else if slices.Contains(resourceKeys, key) && !files.IsManifestName(value) && !strings.ContainsAny(value, "=: ") {
			r.missing = at.Errorf("%s: %w", value, err)
		}
	}
	return nil
}

// checkInline checks a patch or a plugin configuration that is written in place of a file name.
func (r *references) checkInline(file files.Place, key, text string) error {
	roots, err := r.parser.Documents(file.Shown, []byte(text))
	err = errors.Join(err, manifest.CheckValues(file.Shown, roots))
	for _, root := range roots {
		if err == nil {
			err = r.checkPlugin(file, key, root)
		}
	}
	return err
}

// checkPlugin checks a document that is named under key, if the document configures a plugin.
func (r *references) checkPlugin(file files.Place, key string, root *yaml.Node) error {
	if manifest.ChildText(root, "apiVersion") == "builtin" {
		return r.check(file, "", root)
	}
	if slices.Contains(pluginKeys, key) {
		const message = "%s is a kustomize plugin, and channeld runs only the built-in ones: commit its output instead"
		return manifest.Position{File: file.Shown, Line: root.Line}.Errorf(message, manifest.ChildText(root, "kind"))
	}
	return nil
}

func (r *references) noteSecretEnvs(file files.Place, generator *yaml.Node) {
	var args struct {
		Env  string
		Envs []string
	}
	_ = generator.Decode(&args) // Kustomize reports a generator that is malformed.
	for _, name := range append(args.Envs, args.Env) {
		if target, err := r.reader.Enter(file.Dir(), name); err == nil {
			r.view.secretEnvs.Insert(target.Real)
		}
	}
}

// leavesTree reports whether a file in a remote tree names a path outside that tree. The path is
// joined to the file's directory as text, without following links, because kustomize does the same.
func leavesTree(file files.Place, name string) bool {
	if !files.IsRemote(file.Real) {
		return false
	}
	return path.IsAbs(name) || files.TreeOf(path.Join(path.Dir(file.Real), name)) != files.TreeOf(file.Real)
}
