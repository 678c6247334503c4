package render

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"channeld.io/channeld/internal/render/files"
	"channeld.io/channeld/internal/render/secrets"
	"channeld.io/channeld/pkg/manifest"
)

// completion is the second step of an output that has variables, sensitive values or a release.
type completion struct {
	// fromPlaceholders is the same output as rendered with placeholders. It is nil if the first
	// step has used no sensitive value.
	fromPlaceholders *Output
	// last is the cached result of this step.
	last atomic.Pointer[result]
}

// prepareCompletion ends the first step of an output and of its parts.
func (o *Output) prepareCompletion(fromPlaceholders *Output, writtenDigest string) {
	if fromPlaceholders != nil || len(o.Templates)+len(o.Releases) > 0 {
		o.completion, o.WrittenDigest = &completion{fromPlaceholders: fromPlaceholders}, writtenDigest
	}
	for _, part := range o.Parts {
		part.prepareCompletion(fromPlaceholders.partNamed(part.PartName), writtenDigest)
	}
}

// partNamed returns a part of an overlay. If the overlay lacks the part, it returns an output
// without objects, so that every field of the real part counts as sensitive. It returns nil for a nil overlay.
func (o *Output) partNamed(name string) *Output {
	if o == nil {
		return nil
	}
	if at := slices.IndexFunc(o.Parts, func(part *Output) bool { return part.PartName == name }); at >= 0 {
		return o.Parts[at]
	}
	return &Output{Err: o.Err}
}

// complete returns an output and its parts with all their objects. Completing an output twice does no harm.
func (l *Load) complete(ctx context.Context, output *Output) *Output {
	if output.completion == nil && len(output.Parts) == 0 {
		return output
	}
	completed := *output
	completed.Parts, completed.Templates, completed.completion = nil, nil, nil
	for _, part := range output.Parts {
		completed.Parts = append(completed.Parts, l.complete(ctx, part))
	}
	if output.completion == nil {
		return &completed
	}
	last := output.completion.last.Load()
	if last != nil && last.isCurrent(ctx, l, files.Place{}, "") {
		l.Usage.AddCost(last.cost)
	} else {
		last = runCompletion(l.newJob(ctx, files.Place{}, "", nil), output)
		output.completion.last.Store(last)
	}
	if last.transient {
		l.unsettled.Store(true)
	}
	l.Usage.AddObjects(len(last.output.Objects) - len(output.Objects))
	completed.Objects, completed.Err = last.output.Objects, last.output.Err
	return &completed
}

func runCompletion(job *Job, output *Output) *result {
	objects, err := allObjects(job, output)
	cost := *job.cost
	if second := output.completion.fromPlaceholders; second != nil || job.Inputs.Sensitive() {
		otherObjects, otherErr := allObjects(job.withPlaceholders(), cmp.Or(second, output))
		secrets.MarkObjects(objects, otherObjects)
		err = secrets.MaskErrors(output.Name, err, otherErr)
	}
	for _, release := range output.Releases {
		tieToClaims(release, objects)
	}
	return &result{
		output:    &Output{Objects: objects, Err: err},
		inputs:    job.Inputs.Record(),
		cost:      cost,
		transient: job.Inputs.Transient() || job.Load.Usage.Err() != nil,
	}
}

// allObjects returns a new list of an output's objects, followed by the objects of its templates.
func allObjects(job *Job, output *Output) ([]*manifest.Object, error) {
	objects, errs := slices.Clone(output.Objects), []error{output.Err}
	for _, t := range output.Templates {
		more, err := t.fill(job)
		objects, errs = append(objects, more...), append(errs, err)
	}
	return objects, errors.Join(errs...)
}
