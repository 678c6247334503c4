package format

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"channeld.io/channeld/internal/render"
	"channeld.io/channeld/pkg/manifest"
)

// channelFile is a file in kOps' format, with kind: Addons.
//
// A channelFile is also an error. The parser of manifests refuses a channel file with this error,
// and Detector takes the file from there. If the file is anywhere but at the top of the source,
// nobody takes it, and the user sees the error.
type channelFile struct {
	name string
	// root is the file's syntax tree. It is nil if the file is broken, and fault then says why.
	root  *yaml.Node
	fault error
}

func (f *channelFile) Error() string {
	const message = "%s: a channel file works only at the top of the source: point channeld at it, or name it in %s"
	return fmt.Sprintf(message, f.name, IgnoreFile)
}

// channelFileIn returns nil unless the parsed file is a channel file.
func channelFileIn(parsed *render.Output) *channelFile {
	file, _ := errors.AsType[*channelFile](parsed.Err)
	return file
}

var kindAddons = regexp.MustCompile(`(?m)^\W{0,8}kind\W+Addons\b`)

// interceptChannelFile is plain.Parser.Intercept. It also recognizes a channel file that is broken or
// misspelt. If such a file were taken for a manifest, every directory beside it would become an addon.
func interceptChannelFile(reader manifest.Reader, name string, data []byte) error {
	text, err := manifest.Text(data)
	mentionsAddons := err == nil && (bytes.Contains(text, []byte("Addons")) || bytes.Contains(text, []byte("addons:")))
	if !mentionsAddons {
		return nil
	}
	roots, err := reader.Documents(name, text)
	brokenButMeant := err != nil && kindAddons.Match(text)
	if !brokenButMeant && !slices.ContainsFunc(roots, resemblesChannel) {
		return nil
	}
	file := &channelFile{name: name, fault: err}
	switch {
	case err != nil:
	case len(roots) > 1:
		file.fault = manifest.Position{File: name, Line: roots[1].Line}.Errorf("a channel file holds one document")
	case manifest.Encryption(name, text) != "":
		file.fault = fmt.Errorf("%s: a channel file cannot be encrypted: "+
			"put a chart's secret values in an encrypted file, under valuesFiles", name)
	default:
		file.root = roots[0]
	}
	return file
}

func resemblesChannel(root *yaml.Node) bool {
	group, _, hasGroup := strings.Cut(manifest.ChildText(root, "apiVersion"), "/")
	if hasGroup && !strings.HasSuffix(group, "k8s.io") && !strings.HasSuffix(group, "channeld.io") {
		return false // This is a custom resource of some other project.
	}
	listsAddons := manifest.Child(manifest.Child(root, "spec"), "addons") != nil
	return manifest.ChildText(root, "kind") == "Addons" || !hasGroup && listsAddons
}
