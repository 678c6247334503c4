package kustomize

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/api/resmap"
	"sigs.k8s.io/kustomize/api/resource"

	"channeld.io/channeld/internal/render"
	"channeld.io/channeld/internal/render/secrets"
	"channeld.io/channeld/pkg/manifest"
)

const originAnnotation = "config.kubernetes.io/origin"

// build is one run of kustomize. Kustomize asks for each file through build.readFile.
type build struct {
	top Kustomization
	job *render.Job
	// parser reads YAML before kustomize does.
	parser manifest.Reader

	view       *view
	locks      *locks
	parts      *parts
	faults     *faults
	references *references
	names      *declaredNames

	// scopes holds what each directory inherits, by the directory's real path.
	scopes map[string]scope
	// wantsOrigins is set if the top kustomization itself asks for origin annotations.
	wantsOrigins bool
	// failure says why the build has failed. It is set by finish.
	failure error
	// unmatched is the name of an object that the build has failed to find for a patch, if any.
	unmatched string
}

func (r builder) newBuild(selected selection, sharesSchema bool) *build {
	parser := r.job.Parser()
	if r.job.Placeholders || !selected.isEverything() {
		parser = manifest.Reader{} // The first build has already counted these files towards the limits.
	}
	view := newView(r.job, r.top.Dir)
	return &build{
		top:        r.top,
		job:        r.job,
		parser:     parser,
		view:       view,
		locks:      &locks{releaseCore: r.releaseCore, sharesSchema: sharesSchema},
		parts:      newParts(r.top, selected),
		faults:     &faults{reader: r.job.Load.Files, dir: r.top.Dir},
		references: &references{reader: r.job.Load.Files, parser: parser, view: view, handled: sets.New[reference]()},
		names:      newDeclaredNames(),
		scopes:     map[string]scope{},
	}
}

func (b *build) run() (resources resmap.ResMap, err error) {
	b.locks.lockSchema()
	defer b.locks.finish()
	defer func() {
		// Some malformed patches make kustomize panic, and a commit must not stop the daemon.
		if fault := recover(); fault != nil {
			err = fmt.Errorf("kustomize failed: %v", fault)
		}
	}()
	options := krusty.MakeDefaultOptions()
	options.Reorder = krusty.ReorderOptionUnspecified // Otherwise kustomize warns about a kustomization's sortOptions.
	return krusty.MakeKustomizer(options).Run(newFileSystem(b.view, b.readFile), path.Join("/", b.top.Dir.Real))
}

// unmatchedName matches kustomize's errors for a replica count or a generator whose object is missing.
var unmatchedName = regexp.MustCompile(
	`resource with name (\S+) does not match|Name:"([^"]+)".*does not exist; cannot merge or replace`)

// finish takes in the result of run.
func (b *build) finish(resources resmap.ResMap, err error) {
	b.failure = errors.Join(b.faults.refusals...)
	if err == nil {
		for _, r := range resources.Resources() {
			b.take(r)
		}
	} else if b.failure == nil {
		b.failure = cmp.Or(b.references.missing, fmt.Errorf("%s: %w", b.top.File, b.faults.explain(err)))
		if match := unmatchedName.FindStringSubmatch(err.Error()); match != nil {
			b.unmatched = match[1] + match[2]
		}
	}
}

// take adds a built resource to its part, and notes the file that the resource has come from.
func (b *build) take(r *resource.Resource) {
	annotations := r.GetAnnotations()
	output := b.parts.output(annotations[partTag])
	t := render.Template{
		File:    b.top.File,
		Built:   true,
		Literal: annotations[literalTag] != "",
		Release: manifest.ReleaseKey(annotations[releaseTag]),
	}
	if origin, err := r.GetOrigin(); err == nil && origin != nil {
		t.GeneratedSecret = origin.ConfiguredBy.Kind == "SecretGenerator"
		if origin.Path != "" {
			t.File = b.view.shown(path.Join(b.top.Dir.Real, origin.Path))
		}
	}
	t.File = cmp.Or(annotations[fileTag], t.File)
	maps.DeleteFunc(annotations, func(key, _ string) bool {
		return strings.HasPrefix(key, tagPrefix) || key == originAnnotation && !b.wantsOrigins
	})
	err := r.SetAnnotations(annotations)
	if err == nil {
		t.Text, err = r.MarshalJSON()
	}
	if err != nil {
		output.Err = errors.Join(output.Err, fmt.Errorf("%s: %w", t.File, b.faults.explain(err)))
		return
	}
	if b.job.Load.Substitutes() && t.HasVariables() {
		t.Quoted = sets.New[string]()
		addQuoted(t.Quoted, r.YNode())
	}
	b.job.Add(output, t)
}

// addQuoted adds the values under a node that have variables and are written in quotes.
func addQuoted(quoted sets.Set[string], node *yaml.Node) {
	if node.Kind == yaml.ScalarNode && node.Style != 0 && strings.Contains(node.Value, "${") {
		quoted.Insert(node.Value)
	}
	for _, child := range node.Content {
		addQuoted(quoted, child)
	}
}

// output returns the result of the build. If the build has failed, every part fails.
func (b *build) output() *render.Output {
	main := b.parts.main
	main.Parts = b.parts.sorted()
	main.Err = errors.Join(main.Err, b.failure)
	main.PartsUnknown = b.failure != nil && !b.parts.known
	for _, part := range main.Parts {
		if b.failure != nil && part.Err == nil {
			part.Err = secrets.Safe(fmt.Errorf("%s: addon %s is a part of this, which does not build", main.Name, part.PartName))
		}
	}
	return main
}
