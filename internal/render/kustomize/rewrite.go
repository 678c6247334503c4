package kustomize

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	yamlv3 "go.yaml.in/yaml/v3"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/yaml"

	"channeld.io/channeld/internal/render"
	"channeld.io/channeld/internal/render/files"
)

// These annotations carry facts about an object through a build. Kustomize keeps annotations
// with this prefix even when a JSON patch replaces all annotations.
const (
	tagPrefix  = "internal.config.kubernetes.io/channeld-"
	partTag    = tagPrefix + "part"
	literalTag = tagPrefix + "literal"
	releaseTag = tagPrefix + "release"
	fileTag    = tagPrefix + "file"
)

// scope is what a kustomization passes on to its charts and to the kustomizations that it lists.
type scope struct {
	// namespace is the namespace of a chart that names none.
	namespace string
	// literal is set if the substitution of variables is off.
	literal bool
	part    string
}

// kustomizationFile is a kustomization that is being rewritten.
type kustomizationFile struct {
	place files.Place
	// root is the file as it is written, and fields is what kustomize will get.
	root   *yamlv3.Node
	fields *types.Kustomization
	// isTop is set for the kustomization that is being rendered, and not for its bases and components.
	isTop bool
}

// rewrite returns the text that kustomize gets for a kustomization. Remote resources and charts
// are replaced by local paths, and transformers are added that tag the objects.
func (b *build) rewrite(place files.Place, root *yamlv3.Node, text []byte) ([]byte, error) {
	dir, k := place.Dir(), &types.Kustomization{}
	file := kustomizationFile{place: place, root: root, fields: k, isTop: dir.Real == b.top.Dir.Real}
	annotations, err := b.decode(file, text)
	if err != nil {
		return nil, err
	}
	charts := listedCharts(file)
	if file.isTop && b.top.MaySplit && annotations[render.SplitAnnotation] != "" {
		var leftOut []string
		charts, leftOut = b.parts.split(b.job.Inputs, file, charts)
		b.references.skip(place, leftOut)
	}
	b.parts.known = b.parts.known || file.isTop

	scope := b.scopeOf(file, annotations)
	localizer := localizer{job: b.job, view: b.view, locks: b.locks, parts: b.parts, faults: b.faults}
	fetched, err := localizer.localize(file, scope.part)
	if err != nil {
		return nil, err
	}
	b.references.skip(place, fetched)
	if err := b.references.check(place, "", root); err != nil {
		return nil, err
	}
	b.names.addKustomization(k)
	b.passOn(file, scope)
	b.addCharts(file, charts, scope)
	if len(b.parts.selected.without) > 0 && (file.isTop || k.Kind == types.ComponentKind) {
		if err := b.tolerateMissingTargets(file); err != nil {
			return nil, err
		}
	}
	b.addTags(file, annotations)
	// A kustomization that had only charts would now be refused as empty.
	k.MetaData = &types.ObjectMeta{Name: "built"}
	return yaml.Marshal(k)
}

// decode fills in file.fields, and returns the kustomization's annotations.
func (b *build) decode(file kustomizationFile, text []byte) (render.Annotations, error) {
	k, name, main := file.fields, file.place.Shown, b.parts.main
	err := k.Unmarshal(text)
	if err == nil {
		err = k.CheckEmpty()
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, b.faults.explain(err))
	}
	for _, warning := range *k.CheckDeprecatedFields() {
		main.Notices = append(main.Notices, name+": "+strings.TrimPrefix(warning, "# Warning: "))
	}
	k.FixKustomization()
	if k.MetaData == nil {
		return nil, nil
	}
	annotations := render.Annotations(k.MetaData.Annotations)
	if file.isTop {
		main.Annotations = annotations
	}
	if annotations[render.SplitAnnotation] != "" && (!file.isTop || !b.top.MaySplit) {
		const notice = "%s: %s works only in the kustomization that is the source"
		main.Notices = append(main.Notices, fmt.Sprintf(notice, name, render.SplitAnnotation))
	}
	return annotations, annotations.Check(name, render.SplitAnnotation)
}

// scopeOf combines what a kustomization inherits with what it says itself.
func (b *build) scopeOf(file kustomizationFile, annotations render.Annotations) scope {
	dir := file.place.Dir().Real
	inherited := b.scopes[dir]
	return scope{
		namespace: cmp.Or(file.fields.Namespace, inherited.namespace),
		literal:   inherited.literal || annotations.Literal(),
		part:      cmp.Or(inherited.part, b.parts.byDir[dir]),
	}
}

// passOn notes a scope for the directories that a kustomization lists.
func (b *build) passOn(file kustomizationFile, s scope) {
	for _, name := range slices.Concat(file.fields.Resources, file.fields.Components) {
		// The path is followed from the root, because a remote base lies in another tree.
		child, err := b.job.Load.Files.Enter(files.Root(), path.Join(file.place.Dir().Real, name))
		if err == nil && child.Mode.IsDir() {
			b.scopes[child.Real] = s
		}
	}
}

// addTags makes kustomize annotate each object with the facts that build.take needs.
func (b *build) addTags(file kustomizationFile, annotations render.Annotations) {
	k := file.fields
	if name, isPart := b.parts.byDir[file.place.Dir().Real]; isPart {
		b.parts.output(name).Annotations = annotations
		k.Transformers = append(k.Transformers, tagger(partTag, name))
	}
	if annotations.Literal() {
		k.Transformers = append(k.Transformers, tagger(literalTag, "true"))
	}
	if !file.isTop {
		return
	}
	// The prune needs the file of each object, to tell a file that was emptied from a file that was removed.
	b.wantsOrigins = slices.Contains(k.BuildMetadata, types.OriginAnnotations)
	k.BuildMetadata = append(k.BuildMetadata, types.OriginAnnotations)
	// The parts are sorted by name later, and kustomize's own sort takes quadratic time.
	if b.parts.isSplit {
		k.SortOptions = &types.SortOptions{Order: types.FIFOSortOrder}
	}
}

// tagger returns a transformer that annotates objects, but not their Pod templates.
func tagger(key, value string) string {
	text, _ := yaml.Marshal(map[string]any{ // Encoding strings cannot fail.
		"apiVersion":  "builtin",
		"kind":        "AnnotationsTransformer",
		"metadata":    map[string]string{"name": path.Base(key)},
		"annotations": map[string]string{key: value},
		"fieldSpecs":  []types.FieldSpec{{Path: "metadata/annotations", CreateIfNotPresent: true}},
	})
	return string(text)
}
