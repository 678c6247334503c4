package render

import (
	"context"
	"fmt"

	"channeld.io/channeld/internal/render/files"
	"channeld.io/channeld/internal/render/inputs"
	"channeld.io/channeld/pkg/channel/spec"
	"channeld.io/channeld/pkg/manifest"
)

// Recipe describes a render that takes more than parsing: a kustomization, a chart or a decryption.
type Recipe struct {
	// Name is the name of the output. Together with Variant, it identifies the render in the cache.
	Name, Variant string
	// Dir is the directory that the recorded paths are relative to.
	Dir files.Place
	// Given is a digest of the inputs that Produce uses without reading them through its Job.
	Given string
	// Produce makes the output. If it uses a sensitive value, it is called again with placeholders.
	Produce func(*Job) *Output
	// BeforeFetch, if set, is called before the load waits for downloads to check the cached result.
	BeforeFetch func()
}

// result is a cached render.
type result struct {
	output *Output
	// inputs is nil if there has been no render yet.
	inputs *inputs.Record
	// reusable holds the decryptions and charts that the next render need not repeat.
	reusable *reusable
	cost     manifest.Cost
	// transient is set if the same inputs may give a better result next time.
	transient bool
}

func (r result) isCurrent(ctx context.Context, l *Load, dir files.Place, given string) bool {
	return r.inputs != nil && !r.transient && r.inputs.Given() == given && r.inputs.StillTrue(ctx, l.providers(), dir)
}

// finishedRender is a result together with the load that began the render.
type finishedRender struct {
	result result
	load   *Load
}

// Follow returns the output of a recipe. It renders only if an input has changed since the last
// render. A render that takes too long goes on in the background, and Follow then returns the
// last output, marked as Loading.
func (l *Load) Follow(ctx context.Context, recipe Recipe) *Output {
	cache, key := l.options.Cache, recipe.Name+recipe.Variant
	last, _ := cache.results.get(key)
	if recipe.BeforeFetch != nil && last.inputs != nil && last.inputs.HasRemotes() {
		recipe.BeforeFetch()
	}
	renderedHere := false
	for usable := last.isCurrent(ctx, l, recipe.Dir, recipe.Given); !usable; {
		previous := last.reusable
		finished, inTime := cache.background.Do(ctx, key, func() finishedRender {
			return finishedRender{l.produce(ctx, recipe, previous), l}
		})
		if !inTime {
			return l.stillLoading(recipe.Name, last.output)
		}
		last, renderedHere = finished.result, finished.load == l
		cache.results.put(key, last)
		// A render that an earlier load began may be out of date by now. But a slow render that has
		// failed must be reported. Otherwise it would be tried again for ever, and nobody would see why.
		slowFailure := last.transient && last.inputs.Given() == recipe.Given && last.output.hasError()
		usable = renderedHere || slowFailure || last.isCurrent(ctx, l, recipe.Dir, recipe.Given)
	}
	if !renderedHere {
		l.Usage.AddCost(last.cost)
	}
	if last.transient {
		l.unsettled.Store(true)
	}
	l.Usage.AddObjects(last.output.size())
	return last.output
}

func (l *Load) produce(ctx context.Context, recipe Recipe, previous *reusable) result {
	job := l.newJob(ctx, recipe.Dir, recipe.Given, previous)
	output := recipe.Produce(job)
	cost, written := *job.cost, job.Inputs.Record().WrittenDigest()
	var fromPlaceholders *Output
	if job.Inputs.Sensitive() {
		fromPlaceholders = recipe.Produce(job.withPlaceholders())
	}
	output.prepareCompletion(fromPlaceholders, written)
	return result{
		output:    output,
		inputs:    job.Inputs.Record(),
		reusable:  job.reusable,
		cost:      cost,
		transient: job.Inputs.Transient() || l.Usage.Err() != nil || ctx.Err() != nil,
	}
}

// stillLoading returns the output for a render that has not finished. last is nil for a first render.
func (l *Load) stillLoading(name string, last *Output) *Output {
	if last == nil {
		err := fmt.Errorf("%s: %w", name, spec.ErrStillLoading)
		return &Output{Name: name, Err: err, Loading: true, PartsUnknown: true}
	}
	l.Usage.AddObjects(last.size())
	stale := *last
	stale.Loading = true
	return &stale
}
