package channel

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"channeld.io/channeld/internal/base/errlist"
	"channeld.io/channeld/pkg/manifest"
)

// completion is the last step of a document that has variables, sensitive values or a
// release. It is cached by itself, so a new value of a variable builds nothing again.
type completion struct {
	// fromPlaceholders is nil unless the document was made from sensitive values.
	fromPlaceholders *document
	// written stands for the document in the channel's Revision.
	written string
	last    atomic.Pointer[cacheEntry]
}

func (d *document) prepareCompletion(fromPlaceholders *document, written string) {
	if fromPlaceholders != nil || len(d.templates)+len(d.releases) > 0 {
		d.completion = &completion{fromPlaceholders: fromPlaceholders, written: written}
	}
	for _, part := range d.parts {
		counterpart := fromPlaceholders
		if fromPlaceholders != nil {
			at := slices.IndexFunc(fromPlaceholders.parts, func(other *document) bool { return other.addon == part.addon })
			counterpart = &document{err: fromPlaceholders.err}
			if at >= 0 {
				counterpart = fromPlaceholders.parts[at]
			}
		}
		part.prepareCompletion(counterpart, written)
	}
}

// complete returns a document, and its parts, with all their objects.
func (l *loader) complete(ctx context.Context, d *document) *document {
	if d.completion == nil && len(d.parts) == 0 {
		return d
	}
	completed := *d
	completed.parts = nil
	for _, part := range d.parts {
		completed.parts = append(completed.parts, l.complete(ctx, part))
	}
	if d.completion == nil {
		return &completed
	}
	last := d.completion.last.Load()
	if last != nil && !last.transient && last.inputs.stillTrue(ctx, l, place{}) {
		_ = l.budget.Spend(last.cost) // the load as a whole fails
	} else {
		last = l.newRender(ctx, place{}, "", nil).completed(d)
		d.completion.last.Store(last)
	}
	if last.transient {
		l.unsettled.Store(true)
	}
	l.objects.Add(int64(len(last.objects) - len(d.objects)))
	completed.objects, completed.err = last.objects, last.err
	return &completed
}

func (r *render) completed(d *document) *cacheEntry {
	filled := r.fill(d)
	filled.cost = r.cost
	if second := d.completion.fromPlaceholders; second != nil || r.sensitive {
		filled.conceal(r.withPlaceholders().fill(cmp.Or(second, d)))
	}
	for _, release := range d.releases {
		tieToClaims(release, filled.objects)
	}
	return &cacheEntry{document: filled, inputs: r.inputs, transient: r.transient || r.overLimit() != nil}
}

// conceal notes on each object where it differs from the one that placeholders have
// made, and cuts short the errors that they have not made too.
func (d *document) conceal(fromPlaceholders *document) {
	for i, counterpart := range counterparts(d.objects, fromPlaceholders.objects) {
		if paths := manifest.SensitivePaths(d.objects[i], counterpart); paths != "" {
			d.objects[i] = d.objects[i].Annotated(manifest.SensitiveAnnotation, paths)
		}
	}
	harmless := errlist.Split(fromPlaceholders.err)
	errs := errlist.Split(d.err)
	for i, err := range errs {
		_, isInsensitive := errors.AsType[insensitive](err)
		if !isInsensitive && !slices.ContainsFunc(harmless, func(other error) bool { return other.Error() == err.Error() }) {
			place, _, _ := strings.Cut(err.Error(), ": ")
			errs[i] = errors.New(place + ": this fails, in words that may quote a sensitive value and so are not shown")
		}
	}
	d.err = errors.Join(errs...)
}

// counterparts pairs objects by name, and else in order, since a name may have a
// suffix that follows the content. A wrong pair only masks too much.
func counterparts(objects, others []*manifest.Object) []*manifest.Object {
	byID := map[manifest.ID]*manifest.Object{}
	for _, other := range others {
		byID[other.ID] = other
	}
	paired, taken := make([]*manifest.Object, len(objects)), map[*manifest.Object]bool{}
	for i, object := range objects {
		paired[i] = byID[object.ID]
		taken[paired[i]] = true
	}
	rest := map[schema.GroupKind][]*manifest.Object{}
	for _, other := range others {
		if !taken[other] {
			rest[other.GroupKind()] = append(rest[other.GroupKind()], other)
		}
	}
	for i, object := range objects {
		if left := rest[object.GroupKind()]; paired[i] == nil && len(left) > 0 {
			paired[i], rest[object.GroupKind()] = left[0], left[1:]
		}
	}
	return paired
}

// insensitive is an error that is known to quote no value.
type insensitive struct{ error }

func (e insensitive) Unwrap() error { return e.error }
