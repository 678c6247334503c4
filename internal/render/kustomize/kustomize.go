// Package kustomize renders a kustomization with the kustomize library.
//
// Kustomize sees the source only through a file system of this package. That file system
// decrypts each file, checks it, and rewrites each kustomization, so that kustomize itself never
// fetches anything and never runs a program.
package kustomize

import (
	"context"
	"path"
	"slices"

	"sigs.k8s.io/kustomize/api/konfig"

	"channeld.io/channeld/internal/render"
	"channeld.io/channeld/internal/render/files"
)

// IsKustomization reports whether a file has one of the names that kustomize looks for.
func IsKustomization(file string) bool {
	return slices.Contains(konfig.RecognizedKustomizationFileNames(), path.Base(file))
}

// Kustomization renders a directory that has a kustomization file.
type Kustomization struct {
	Dir files.Place
	// File is the name of the kustomization file for messages.
	File string
	// MaySplit lets render.SplitAnnotation divide the output into parts.
	MaySplit bool
	// Addon is the name of the addon that gets the objects which belong to no part. It is needed only with MaySplit.
	Addon string
}

// Render implements render.Renderer.
func (k Kustomization) Render(ctx context.Context, load *render.Load) *render.Output {
	releaseCore := load.TakeCore()
	defer releaseCore()
	produce := func(job *render.Job) *render.Output {
		builder := builder{top: k, job: job, releaseCore: releaseCore}
		whole := builder.build(selection{})
		if whole.parts.isSplit && whole.failure != nil {
			return builder.withoutBrokenParts(whole)
		}
		return whole.output()
	}
	return load.Follow(ctx, render.Recipe{Name: k.File, Dir: k.Dir, BeforeFetch: releaseCore, Produce: produce})
}

// builder runs the builds of one render. There are several builds if a split overlay has a broken part.
type builder struct {
	top         Kustomization
	job         *render.Job
	releaseCore func()
}

// build runs kustomize on the selected parts.
func (r builder) build(selected selection) *build {
	// To share the OpenAPI schema, a build must load it first. That takes longer than most builds,
	// and many builds never need the schema. So builds share it only if the load has a timeout,
	// because then a slow build must not keep the other builds waiting.
	b := r.newBuild(selected, r.job.Load.HasTimeout())
	resources, err := b.run()
	if b.locks.needsExclusiveSchema() {
		b = r.newBuild(selected, false)
		resources, err = b.run()
	}
	b.finish(resources, err)
	return b
}
