package journal

import (
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/internal/reconcile/env"
	"channeld.io/channeld/internal/reconcile/plan"
	"channeld.io/channeld/internal/reconcile/result"
	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/internal/source/revision"
	"channeld.io/channeld/pkg/manifest"
)

// writer is one call of Journal.Write.
type writer struct {
	journal  *Journal
	snapshot *env.Snapshot
	worker   func(label string) Worker
	controls record.Controls
	now      time.Time
}

func (w writer) isSuspended(label string) bool {
	_, suspended := w.controls.Suspended(label, w.now)
	return suspended
}

// enterAddons renews the entries of the addons that have news.
func (w writer) enterAddons(state *record.State, pass Pass) {
	e, unlisted := w.journal.env, w.journal.env.Cache.Unlisted()
	changed := sets.New[string]()
	for _, change := range pass.Changes {
		if change.Action.Applies() {
			changed.Insert(manifest.LabelValue(change.Addon))
		}
	}
	e.Cover(state, w.snapshot.Desired, pass.Labels.UnsortedList())
	entries := map[string]*record.Addon{}
	for label := range pass.Labels {
		worker, recorded := w.worker(label), state.Addons[label]
		if worker.Report == nil || recorded == nil {
			continue
		}
		own := w.snapshot.Desired.WithoutAliases(e.Cache.OfAddon(label))
		standing := result.Standing{
			Summary:    *worker.Report.Summary,
			Pruned:     w.journal.pruned.Standing[label],
			Kinds:      recorded.Kinds,
			Digest:     recorded.Digest,
			Unverified: recorded.Unverified,
			Revision:   w.snapshot.Revision.ID,
			Stale:      w.isStale(label, recorded),
			Suspended:  w.isSuspended(label),
			Health:     e.Watch,
			Changed:    changed.Has(label),
			Quiet:      !w.now.Before(e.QuietAt(w.snapshot)),
			Now:        w.now,
		}
		// An apply of an earlier revision may yet create something in any of the addon's places.
		if !worker.Busy {
			standing.Kinds = result.Narrow(recorded, standing.Addon, own, unlisted)
		}
		if applied := worker.Report.Applied; applied != nil {
			standing.Digest, standing.Unverified = applied.Digest(own, state.Jobs)
		}
		entries[label] = result.NextAddon(recorded, standing)
	}
	state.SetAddons(entries)
}

// isStale returns record.Addon.Stale.
func (w writer) isStale(label string, recorded *record.Addon) bool {
	worker, source := w.worker(label), w.snapshot.Source[label]
	if source != nil && errors.Is(source.Err, plan.ErrUnread) && worker.Report == nil {
		return recorded.Stale // Nothing is said about an addon of a source that has not been read.
	}
	return worker.Report == nil || source != nil && source.Loading || worker.Running && recorded.Stale
}

// enterRevision enters the revision in the record. It also enters it for each addon that the revision has not changed
// and that is wholly applied.
func (w writer) enterRevision(state *record.State) {
	desired, id := w.snapshot.Desired, w.snapshot.Revision.ID
	if state.Revision != id {
		state.Revision, state.Ancestors = id, record.ShortCommits(w.snapshot.Revision.Ancestors)
		state.RevisionSince = w.now.UTC().Truncate(time.Millisecond)
	}
	if len(desired.Objects) > 0 && (state.Form == "" || !w.now.Before(w.journal.env.QuietAt(w.snapshot))) {
		state.Form = string(desired.Channel.Form)
	}
	entries := map[string]*record.Addon{}
	for label, recorded := range state.Addons {
		entry := *recorded
		entry.Stale = w.isStale(label, recorded)
		if report := w.worker(label).Report; report != nil && entry.Revision != id {
			if (result.Standing{Summary: *report.Summary, Suspended: w.isSuspended(label)}).Applied(recorded) {
				entry.Revision = id
			}
		}
		if entry.Stale != recorded.Stale || entry.Revision != recorded.Revision {
			entries[label] = &entry
		}
	}
	state.SetAddons(entries)
}

// postProblems enters the lasting outcomes of a pass in the ledger and in its result.
func (w writer) postProblems(r *result.Result, state *record.State, pass Pass) {
	j := w.journal
	keepWording := w.now.Sub(j.reworded) < rewordEvery
	if !keepWording {
		j.reworded = w.now
	}
	for label := range pass.Labels {
		report := w.worker(label).Report
		if report == nil {
			continue
		}
		summary := report.Summary
		outcomes := slices.Concat(summary.Outcomes, j.pruned.Standing[label])
		if j.post(r, label, outcomes, result.Posting{Suspended: w.isSuspended(label), KeepWording: keepWording}) {
			r.RewordAt = j.reworded.Add(rewordEvery)
			r.Reword = append(r.Reword, label)
		}
		r.AsDeclared += summary.AsDeclared
		r.Outlook |= summary.Outlook
		r.Schedule(result.Subject(label), summary.Next)
		r.Unjudged = r.Unjudged || !j.env.Watch && j.env.Writes() && state.RollbackOf(label).OnTrial()
	}
	if pass.Whole || pass.Pruned {
		j.post(r, "", w.channelOutcomes(pass), result.Posting{})
	}
}

// channelOutcomes returns the outcomes that concern no single addon.
func (w writer) channelOutcomes(pass Pass) []result.Outcome {
	j, desired, sourceErr := w.journal, w.snapshot.Desired, w.snapshot.Revision.Err
	outcomes := slices.Concat(result.Notices(desired.Channel.Notices...), result.Notices(j.notices...))
	if !errors.Is(sourceErr, plan.ErrUnread) { // That error means that nobody has asked for the source.
		outcomes = append(outcomes, result.Failures("", sourceErr)...)
	}
	for _, invalid := range w.controls.Invalid {
		outcomes = append(outcomes, result.Notices("pruning is paused: "+invalid)...)
	}
	if result.DeclaresNothing(desired, j.pruned) && sourceErr == nil && !pass.Removed {
		outcomes = append(outcomes, result.Failures("", revision.ErrEmpty)...)
	}
	return append(outcomes, j.pruned.Standing[""]...)
}
