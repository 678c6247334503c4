package channel

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/api/resmap"
	"sigs.k8s.io/kustomize/api/resource"
	"sigs.k8s.io/kustomize/kyaml/openapi"

	"channeld.io/channeld/pkg/manifest"
)

func isKustomization(file string) bool {
	return slices.Contains(konfig.RecognizedKustomizationFileNames(), path.Base(file))
}

// schemaLock guards the OpenAPI schema, which kustomize keeps in globals. Builds
// may share it once it is loaded, unless one of them brings its own.
var schemaLock sync.RWMutex

// errOwnSchema ends a build that turns out to need the schema for itself.
var errOwnSchema = errors.New("the kustomization has an openapi field")

// kustomize builds the kustomization file in dir. isSource is set if that is all of the source.
func (l *loader) kustomize(ctx context.Context, dir place, file string, isSource bool) *document {
	releaseCore := l.takeCore()
	defer releaseCore()
	return l.follow(ctx, recipe{name: file, dir: dir, beforeFetch: releaseCore, produce: func(r *render) *document {
		b := (&build{render: r, file: file, isSource: isSource, releaseCore: releaseCore}).again(selection{})
		if b.isSplit && b.failure != nil {
			return b.withoutBrokenParts()
		}
		return b.document()
	}})
}

// again makes a new build of the same kustomization, and runs it.
func (b *build) again(chosen selection) *build {
	// Loading the schema takes longer than most builds, and many never need it.
	// It pays only where no build may keep another waiting.
	next := b.fresh(chosen, b.Cache.renders.Timeout > 0)
	resources, err := next.resources()
	if next.sharesSchema && next.hasOwnSchema {
		next = b.fresh(chosen, false)
		resources, err = next.resources()
	}
	next.failure = errors.Join(next.refusals...)
	if err == nil {
		for _, r := range resources.Resources() {
			next.take(r)
		}
	} else if next.failure == nil {
		next.failure = cmp.Or(next.missing, fmt.Errorf("%s: %w", b.file, next.explain(err)))
		if match := unmatchedName.FindStringSubmatch(err.Error()); match != nil {
			next.unmatched = match[1] + match[2]
		}
	}
	return next
}

func (b *build) resources() (resources resmap.ResMap, err error) {
	b.lockSchema()
	defer b.schemaLocker().Unlock()
	defer func() {
		// Some malformed patches make kustomize panic, and a commit must not stop the daemon.
		if fault := recover(); fault != nil {
			err = fmt.Errorf("kustomize failed: %v", fault)
		}
		if b.hasOwnSchema && !b.sharesSchema {
			openapi.ResetOpenAPI() // or the next build would use it
		}
	}()
	options := krusty.MakeDefaultOptions()
	options.Reorder = krusty.ReorderOptionUnspecified // or it warns of the kustomization's sortOptions
	return krusty.MakeKustomizer(options).Run(b, path.Join("/", b.dir.real))
}

func (b *build) schemaLocker() sync.Locker {
	if b.sharesSchema {
		return schemaLock.RLocker()
	}
	return &schemaLock
}

func (b *build) lockSchema() {
	b.schemaLocker().Lock()
	if b.sharesSchema {
		openapi.Schema()
	}
}

// whileWaiting lets other builds go ahead while this one waits for a server or a chart.
func (b *build) whileWaiting(wait func()) {
	b.releaseCore()
	if !b.hasOwnSchema {
		b.schemaLocker().Unlock()
		defer b.lockSchema()
	}
	wait()
}

// take gives a built resource to its part, placed in the file that it came from.
func (b *build) take(r *resource.Resource) {
	annotations := r.GetAnnotations()
	d := b.documentOf(annotations[partTag])
	t := template{file: b.file, built: true, literal: annotations[literalTag] != "", release: manifest.ReleaseKey(annotations[releaseTag])}
	if origin, err := r.GetOrigin(); err == nil && origin != nil {
		t.generated = origin.ConfiguredBy.Kind == "SecretGenerator"
		if origin.Path != "" {
			t.file = b.shown(path.Join(b.dir.real, origin.Path))
		}
	}
	t.file = cmp.Or(annotations[fileTag], t.file)
	maps.DeleteFunc(annotations, func(key, _ string) bool {
		return strings.HasPrefix(key, tagPrefix) || key == originAnnotation && !b.wantsOrigins
	})
	err := r.SetAnnotations(annotations)
	if err == nil {
		t.text, err = r.MarshalJSON()
	}
	if err != nil {
		d.err = errors.Join(d.err, fmt.Errorf("%s: %w", t.file, b.explain(err)))
		return
	}
	if b.Variables != nil && t.hasVariables() {
		t.quoted = quotedTexts(r.YNode(), sets.New[string]())
	}
	b.add(d, t)
}

const originAnnotation = "config.kubernetes.io/origin"
