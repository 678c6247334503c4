package kustomize

import (
	"cmp"
	"errors"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/resid"

	"channeld.io/channeld/internal/render"
	"channeld.io/channeld/internal/render/yamltext"
	"channeld.io/channeld/pkg/manifest"
)

// withoutBrokenParts is for a split overlay whose build has failed. It finds the parts that fail
// by themselves and builds the overlay without them, so that a broken addon breaks no other addon.
func (r builder) withoutBrokenParts(whole *build) *render.Output {
	broken := map[string]*build{}
	for _, name := range append(slices.Collect(maps.Keys(whole.parts.byName)), mainPart) {
		if alone := r.build(selection{only: &name}); alone.failure != nil {
			broken[name] = alone
		}
	}
	if len(broken) == 0 || len(broken) > len(whole.parts.byName) {
		return whole.output()
	}
	selected := selection{without: sets.KeySet(broken), unmatched: sets.New[string]()}
	rest := r.build(selected)
	for rest.unmatched != "" && !selected.unmatched.Has(rest.unmatched) {
		selected.unmatched.Insert(rest.unmatched)
		rest = r.build(selected)
	}
	for name, alone := range broken {
		output, found := rest.parts.output(name), alone.parts.output(name)
		output.Err, output.Releases = errors.Join(output.Err, alone.failure), found.Releases
		// These objects may hold the very variables that the part is missing.
		output.Objects = found.Objects
	}
	for _, name := range slices.Sorted(maps.Keys(broken)) {
		rest.parts.breakUsersOf(cmp.Or(name, r.top.Addon), broken[name].names.renamed())
	}
	return rest.output()
}

// tolerateMissingTargets changes a kustomization so that it builds although objects that it
// patches have been left out.
func (b *build) tolerateMissingTargets(file kustomizationFile) error {
	k, unmatched := file.fields, b.parts.selected.unmatched
	k.Replicas = slices.DeleteFunc(k.Replicas, func(r types.Replica) bool { return unmatched.Has(r.Name) })
	deleteGenerators(k, func(g types.GeneratorArgs) bool { return g.Behavior != "" && unmatched.Has(g.Name) })

	var patches []types.Patch
	for _, written := range k.PatchesStrategicMerge { //nolint:staticcheck // The field is deprecated, but it still works.
		if strings.ContainsAny(string(written), "\n{") {
			patches = append(patches, types.Patch{Patch: string(written)})
		} else {
			patches = append(patches, types.Patch{Path: string(written)})
		}
	}
	patches = append(patches, k.Patches...)
	k.Patches, k.PatchesStrategicMerge = nil, nil //nolint:staticcheck // The field is deprecated, but it still works.
	for _, patch := range patches {
		targeted, err := b.withTargets(file, patch)
		if err != nil {
			return err
		}
		k.Patches = append(k.Patches, targeted...)
	}
	return nil
}

// withTargets returns a patch with an explicit target for each document of a patch. Kustomize
// accepts a patch that matches no object only if the patch has a target.
func (b *build) withTargets(file kustomizationFile, patch types.Patch) (targeted []types.Patch, err error) {
	if patch.Target != nil {
		return []types.Patch{patch}, nil
	}
	dir, text := file.place.Dir(), []byte(patch.Patch)
	if patch.Path != "" {
		text, err = b.readFile(path.Join("/", dir.Real, patch.Path))
		if err != nil {
			return nil, err
		}
	}
	documents, err := b.parser.Documents(dir.Shown, text)
	for _, document := range documents {
		one, err := yamltext.Encode([]*yaml.Node{document})
		if err != nil {
			return nil, err
		}
		targeted = append(targeted, types.Patch{Patch: string(one), Options: patch.Options, Target: targetOf(document)})
	}
	return targeted, err
}

// targetOf returns a selector for the object that a strategic merge patch names.
func targetOf(patch *yaml.Node) *types.Selector {
	kind := schema.FromAPIVersionAndKind(manifest.ChildText(patch, "apiVersion"), manifest.ChildText(patch, "kind"))
	metadata := manifest.Child(patch, "metadata")
	namespace := cmp.Or(manifest.ChildText(metadata, "namespace"), resid.DefaultNamespace)
	return &types.Selector{ResId: resid.ResId{
		Gvk:       resid.Gvk{Group: kind.Group, Version: kind.Version, Kind: kind.Kind},
		Name:      regexp.QuoteMeta(manifest.ChildText(metadata, "name")),
		Namespace: regexp.QuoteMeta(namespace) + "|" + resid.TotallyNotANamespace,
	}}
}
