package kustomize

import (
	"cmp"
	"errors"
	"io/fs"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"channeld.io/channeld/internal/render/files"
	"channeld.io/channeld/internal/render/secrets"
	"channeld.io/channeld/internal/render/yamltext"
	"channeld.io/channeld/pkg/manifest"
)

// readFile returns the text that kustomize gets for one of its absolute paths.
func (b *build) readFile(name string) ([]byte, error) {
	file, err := b.view.find(name)
	if err != nil {
		return nil, err
	}
	if text := b.view.charts[file.Real]; text != nil {
		b.faults.noteText(text)
		return text, nil
	}
	file.Shown = b.view.shown(file.Real)
	data, err := b.view.read(file)
	if err != nil {
		if file.Mode.IsRegular() {
			b.faults.refuse(files.About(file.Shown, err))
		}
		return nil, &fs.PathError{Op: "read", Path: name, Err: err}
	}
	// A kustomization may be a link to a file with another name.
	if IsKustomization(name) && !b.view.isManifest(file) {
		b.view.manifests[file.Real] = ""
	}
	prepared, err := b.prepare(file, data)
	if err == nil {
		return prepared, nil
	}
	b.faults.refuse(err)
	if !slices.Contains(resourceKeys, b.view.manifests[file.Real]) {
		return nil, err
	}
	// The build goes on without this resource file, to find the other faults and the other objects.
	documents, _ := b.parser.Documents(file.Shown, data)
	for _, document := range documents {
		b.names.addObject(document)
	}
	return nil, nil
}

// prepare decrypts and checks a file.
func (b *build) prepare(file files.Place, data []byte) ([]byte, error) {
	use := secrets.AsData
	if b.view.isManifest(file) {
		use = secrets.AsManifest
	}
	data, err := b.job.Decrypt(file.Shown, data, use)
	switch {
	case err != nil:
		return nil, err
	case b.view.secretEnvs.Has(file.Real):
		return data, secrets.CheckEnvFile(file.Shown, data)
	case use == secrets.AsData:
		return data, nil // A generator must get its input byte for byte.
	}
	text, err := manifest.Text(data)
	if err != nil {
		return nil, err
	}
	b.faults.noteText(text)
	return b.prepareYAML(file, text, b.view.manifests[file.Real])
}

// prepareYAML refuses a file that kustomize would mishandle, or would fetch something for.
// key is the key that names the file, and is empty for a kustomization.
func (b *build) prepareYAML(file files.Place, text []byte, key string) ([]byte, error) {
	roots, err := b.parser.Documents(file.Shown, text)
	if err == nil {
		err = manifest.CheckValues(file.Shown, roots)
	}
	if err != nil {
		return nil, err
	}
	isResource := slices.Contains(resourceKeys, key)
	if len(roots) == 0 && isResource {
		b.parts.main.EmptyFiles = append(b.parts.main.EmptyFiles, file.Shown)
	}
	var errs []error
	copiesSecret := false
	for _, root := range roots {
		if key == "" {
			errs = append(errs, b.locks.checkSchema(root))
		} else {
			errs = append(errs, b.references.checkPlugin(file, key, root))
		}
		if isResource {
			b.names.addObject(root)
		} else {
			copiesSecret = divertSecretCopies(root) || copiesSecret
		}
	}
	err = errors.Join(errs...)
	if copiesSecret {
		b.job.Inputs.MarkSensitive()
	}
	if err == nil && copiesSecret && b.job.Placeholders {
		text, err = yamltext.Encode(roots)
	}
	if err != nil || len(roots) == 0 || key != "" {
		return text, err
	}
	return b.rewrite(file, roots[0], text)
}

var secretField = regexp.MustCompile(`^\.?(data|stringData)\b`)

// divertSecretCopies finds the replacements and vars that may copy a Secret's data into another
// object, and makes them copy the Secret's kind instead. The run with placeholders uses the changed
// nodes, so the fields that get a copy are found to be sensitive. It reports whether it has found any.
func divertSecretCopies(node *yaml.Node) (found bool) {
	origin := manifest.Child(node, "source")
	fieldPath := manifest.Child(origin, "fieldPath")
	if origin == nil {
		origin, fieldPath = manifest.Child(node, "objref"), childInAnyCase(manifest.Child(node, "fieldref"), "fieldPath")
	}
	kind := manifest.ChildText(origin, "kind")
	if fieldPath != nil && secretField.MatchString(fieldPath.Value) && (kind == "" || kind == manifest.Secret.Kind) {
		found, fieldPath.Value = true, "kind"
		if options := manifest.Child(origin, "options"); options != nil {
			options.Content = nil
		}
	}
	for _, child := range node.Content {
		found = divertSecretCopies(child) || found
	}
	return found
}

func childInAnyCase(mapping *yaml.Node, key string) *yaml.Node {
	return cmp.Or(manifest.Child(mapping, key), manifest.Child(mapping, strings.ToLower(key)))
}
