package kustomize

import (
	"fmt"
	"maps"
	"path"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/kustomize/api/types"

	"channeld.io/channeld/internal/render"
	"channeld.io/channeld/internal/render/files"
	"channeld.io/channeld/internal/render/inputs"
	"channeld.io/channeld/pkg/address"
)

// mainPart is the name of the part with the objects that come from no listed directory or chart.
const mainPart = ""

// parts holds the outputs of a build. A split overlay has one part for each directory and each
// chart that it lists. The overlay is still built as a whole, so that the split changes no object.
// A tag on each object says which part the object belongs to.
type parts struct {
	// main is the output of mainPart. It gets all objects unless the overlay is split.
	main   *render.Output
	byName map[string]*render.Output
	// byDir holds the name of the part for the real path of each listed directory.
	byDir map[string]string
	// mainAddon is the name of the addon that mainPart becomes.
	mainAddon string
	selected  selection

	isSplit bool
	// known is set when the top kustomization has been read, so byName has every part.
	known bool
}

// selection leaves parts of a split overlay out of a build. The zero value selects everything.
type selection struct {
	// only, if set, names the one part that is built. It is built without the overlay's patches.
	only *string
	// without names the parts that are left out.
	without sets.Set[string]
	// unmatched names the objects of those parts that the overlay's generators and replicas refer to.
	unmatched sets.Set[string]
}

func (s selection) isEverything() bool { return s.only == nil && len(s.without) == 0 }

func (s selection) has(part string) bool {
	return !s.without.Has(part) && (s.only == nil || *s.only == part)
}

func newParts(top Kustomization, selected selection) *parts {
	return &parts{
		main:      &render.Output{Name: top.File, Built: true},
		byName:    map[string]*render.Output{},
		byDir:     map[string]string{},
		mainAddon: top.Addon,
		selected:  selected,
	}
}

// output returns the output of a part, which is created if necessary.
func (p *parts) output(name string) *render.Output {
	if name == mainPart {
		return p.main
	}
	if p.byName[name] == nil {
		p.byName[name] = &render.Output{Name: p.main.Name + ": " + name, PartName: name, Built: true}
	}
	return p.byName[name]
}

// sorted returns the outputs of all parts except mainPart.
func (p *parts) sorted() (outputs []*render.Output) {
	for _, name := range slices.Sorted(maps.Keys(p.byName)) {
		outputs = append(outputs, p.byName[name])
	}
	return outputs
}

// split creates the parts of an overlay, and removes from the overlay the parts that are not
// selected. It returns the charts that remain, and the resources that it has removed.
func (p *parts) split(
	tracker *inputs.Tracker, overlay kustomizationFile, charts []listedChart,
) (remaining []listedChart, removed []string) {
	p.isSplit = true
	listedAs := map[string]string{p.mainAddon: "the source"}
	add := func(name, entry string) {
		output := p.output(name)
		if other, taken := listedAs[name]; taken {
			output.Err = fmt.Errorf("%s: %s and %s are both addon %q: "+
				"rename one, or list a folder with a kustomization that includes it", p.main.Name, other, entry, name)
		}
		listedAs[name] = entry
	}
	k := overlay.fields
	k.Resources = slices.DeleteFunc(k.Resources, func(entry string) bool {
		name, at := partOf(tracker, overlay.place.Dir(), entry)
		if name != mainPart {
			add(name, withoutCredentials(entry))
		}
		if !p.selected.has(name) {
			removed = append(removed, entry)
		} else if at.Mode.IsDir() {
			p.byDir[at.Real] = name
		}
		return !p.selected.has(name)
	})
	for i, chart := range charts {
		charts[i].part = path.Base(chart.spec.Name)
		// Two releases of the same chart can be told apart only by their release names.
		if slices.ContainsFunc(charts[:i], func(other listedChart) bool { return other.spec.Name == chart.spec.Name }) {
			charts[i].part = chart.spec.ReleaseName
		}
		add(charts[i].part, "chart "+chart.spec.Name)
	}
	p.selected.trim(k)
	return slices.DeleteFunc(charts, func(chart listedChart) bool { return !p.selected.has(chart.part) }), removed
}

// partOf returns the name of the part that an item of resources belongs to. If the item is a
// local directory, partOf also returns that directory.
func partOf(tracker *inputs.Tracker, dir files.Place, entry string) (string, files.Place) {
	if address.IsRemoteResource(entry) {
		return remotePart(entry), files.Place{}
	}
	name := path.Base(entry)
	at, err := tracker.Locate(dir, entry)
	switch {
	case err == nil && at.Mode.IsDir():
		return name, at
	case err != nil && !files.IsManifestName(name):
		return name, files.Place{}
	}
	return mainPart, files.Place{}
}

// remotePart returns the name of the part that a remote resource belongs to. Only a folder is a part of its own.
func remotePart(entry string) string {
	a, err := address.ParseResource(entry)
	if err != nil || !a.IsTree() || files.IsManifestName(a.Name()) {
		return mainPart
	}
	return a.Name()
}

func withoutCredentials(entry string) string {
	if a, err := address.ParseResource(entry); err == nil && address.IsRemoteResource(entry) {
		return a.String()
	}
	return entry
}

// trim removes the generators of an overlay that are not selected. For a build of only one
// part, trim also removes everything that could refer to another part.
func (s selection) trim(k *types.Kustomization) {
	deleteGenerators(k, func(args types.GeneratorArgs) bool {
		if args.Behavior == "merge" || args.Behavior == "replace" {
			return s.only != nil
		}
		return !s.has(mainPart)
	})
	if s.only != nil {
		*k = types.Kustomization{
			TypeMeta:           k.TypeMeta,
			Resources:          k.Resources,
			Namespace:          k.Namespace,
			NamePrefix:         k.NamePrefix,
			NameSuffix:         k.NameSuffix,
			HelmGlobals:        k.HelmGlobals,
			OpenAPI:            k.OpenAPI,
			ConfigMapGenerator: k.ConfigMapGenerator,
			SecretGenerator:    k.SecretGenerator,
		}
	}
}

func deleteGenerators(k *types.Kustomization, unwanted func(types.GeneratorArgs) bool) {
	k.ConfigMapGenerator = slices.DeleteFunc(k.ConfigMapGenerator, func(g types.ConfigMapArgs) bool {
		return unwanted(g.GeneratorArgs)
	})
	k.SecretGenerator = slices.DeleteFunc(k.SecretGenerator, func(g types.SecretArgs) bool {
		return unwanted(g.GeneratorArgs)
	})
}
