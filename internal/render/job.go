package render

import (
	"cmp"
	"context"
	"errors"

	"channeld.io/channeld/internal/render/files"
	"channeld.io/channeld/internal/render/inputs"
	"channeld.io/channeld/internal/render/secrets"
	"channeld.io/channeld/pkg/manifest"
)

// Job is one run of a Recipe. A renderer reads everything through its Job, so that each input is
// recorded for the cache, is part of the channel's Revision, and counts towards the limits.
type Job struct {
	// Context is kept here because kustomize calls its file system without a context.
	Context context.Context
	Load    *Load
	Inputs  *inputs.Tracker
	// Placeholders is set for the second run, in which every sensitive value is replaced; see package secrets.
	Placeholders bool

	// Both runs of a recipe share Inputs and the following fields.
	reusable, previous *reusable
	cost               *manifest.Cost
}

// reusable holds the slow steps of a render. When one file of a kustomization changes, the next
// render takes the unchanged decryptions and charts from here.
type reusable struct {
	decryptions secrets.Decryptions
	charts      renderedCharts
}

func (l *Load) newJob(ctx context.Context, dir files.Place, given string, previous *reusable) *Job {
	return &Job{
		Context:  ctx,
		Load:     l,
		Inputs:   inputs.NewTracker(l.providers(), dir, given),
		reusable: &reusable{},
		previous: cmp.Or(previous, &reusable{}),
		cost:     &manifest.Cost{},
	}
}

func (j *Job) withPlaceholders() *Job {
	second := *j
	second.Placeholders = true
	return &second
}

// Parser returns a manifest.Reader whose work counts towards the limits of the source.
// Only one goroutine of a job may use it at a time.
func (j *Job) Parser() manifest.Reader { return j.Load.Usage.Parser(j.cost) }

// Decrypt returns the text that the renderer is to use for a file. A file that is not encrypted
// is returned unchanged.
func (j *Job) Decrypt(name string, data []byte, use secrets.Use) ([]byte, error) {
	file, isEncrypted := secrets.Detect(name, data)
	if !isEncrypted {
		return data, nil
	}
	decrypt := j.Load.options.Decrypt
	plain, err := j.reusable.decryptions.Decrypt(j.Context, decrypt, file, &j.previous.decryptions)
	if err != nil {
		if decrypt != nil { // The key may arrive, or the key service may come back.
			j.Inputs.MarkTransient()
		}
		return nil, secrets.Safe(files.About(name, err))
	}
	j.Inputs.MarkSensitive()
	return secrets.Edit{Use: use, Placeholders: j.Placeholders, Protect: j.Load.Substitutes()}.Apply(file, plain)
}

// Variable is a substitute.Lookup. Call it only if Load.Substitutes is true.
func (j *Job) Variable(name string) (text string, set bool, err error) {
	value, err := j.Inputs.Variable(j.Context, name)
	if value.Sensitive && j.Placeholders {
		return manifest.Placeholder(value.Text), true, err
	}
	return value.Text, value.Set, err
}

// Add gives an output the objects of a template. A template with variables is kept for the completion.
func (j *Job) Add(output *Output, t Template) {
	if j.Load.Substitutes() && t.HasVariables() {
		output.Templates = append(output.Templates, t)
		return
	}
	objects, err := t.parse(j.parserFor(t))
	output.Objects, output.Err = append(output.Objects, objects...), errors.Join(output.Err, err)
}

// parserFor does not count an object that kustomize has built, because its files have been counted.
func (j *Job) parserFor(t Template) manifest.Reader {
	if t.Built {
		return manifest.Reader{}
	}
	return j.Parser()
}
