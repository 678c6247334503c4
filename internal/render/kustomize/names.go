package kustomize

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/kustomize/api/types"

	"channeld.io/channeld/internal/render/secrets"
	"channeld.io/channeld/pkg/manifest"
)

// declaredNames holds the names of the objects in a build's files, as far as the files could be read.
//
// When kustomize renames an object, it also changes the references to that object. If the object's
// part is broken and left out, those references in other parts would be wrong, so those parts must fail too.
type declaredNames struct {
	objects, generated sets.Set[string]
	// withNamespace holds the objects that other objects refer to by name and namespace.
	withNamespace sets.Set[string]
	// setsAffix is set if a kustomization has namePrefix or nameSuffix, and setsNamespace if it has namespace.
	setsAffix, setsNamespace bool
}

func newDeclaredNames() *declaredNames {
	return &declaredNames{objects: sets.New[string](), generated: sets.New[string](), withNamespace: sets.New[string]()}
}

func (n *declaredNames) addKustomization(k *types.Kustomization) {
	n.setsAffix = n.setsAffix || k.NamePrefix+k.NameSuffix != ""
	n.setsNamespace = n.setsNamespace || k.Namespace != ""
	for _, generator := range k.ConfigMapGenerator {
		n.generated.Insert(generator.Name)
	}
	for _, generator := range k.SecretGenerator {
		n.generated.Insert(generator.Name)
	}
}

func (n *declaredNames) addObject(document *yaml.Node) {
	name, kind := manifest.ChildText(manifest.Child(document, "metadata"), "name"), manifest.ChildText(document, "kind")
	n.objects.Insert(name)
	if kind == manifest.ServiceAccount.Kind || kind == manifest.Service.Kind {
		n.withNamespace.Insert(name)
	}
}

// renamed returns the names whose references kustomize would have changed.
func (n *declaredNames) renamed() sets.Set[string] {
	names := n.generated.Clone()
	if n.setsAffix {
		names = names.Union(n.objects)
	}
	if n.setsNamespace {
		names = names.Union(n.withNamespace)
	}
	return names.Delete("")
}

// nameField matches a JSON field that may refer to another object.
var nameField = regexp.MustCompile(`"(?:\w*[nN]ame|serviceAccount)":"([^"]+)"`)

// breakUsersOf fails each part that refers to one of the names that a broken addon would have renamed.
func (p *parts) breakUsersOf(brokenAddon string, renamed sets.Set[string]) {
	for _, output := range append(p.sorted(), p.main) {
		var text strings.Builder
		own := sets.New[string]()
		for _, object := range output.Objects {
			text.Write(object.JSON())
			own.Insert(object.Name)
		}
		for _, t := range output.Templates {
			text.Write(t.Text)
		}
		for _, match := range nameField.FindAllStringSubmatch(text.String(), -1) {
			if name := match[1]; output.Err == nil && renamed.Has(name) && !own.Has(name) {
				output.Err = secrets.Safe(fmt.Errorf("%s: addon %s names %s, which comes from the broken addon %s: mend that",
					p.main.Name, cmp.Or(output.PartName, p.mainAddon), name, brokenAddon))
			}
		}
	}
}
