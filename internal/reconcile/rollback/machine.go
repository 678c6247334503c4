// Package rollback takes a bad content of an addon back.
//
// Each addon that asks for rollback has one state machine, whose state is the record.Rollback in the addon's entry.
// Next is its only transition function, and the addon's Supervisor is its only user that stores the result. A
// rollback writes nothing itself: it changes what is desired, by an override, and the addon's worker applies that.
package rollback

import (
	"cmp"
	"reflect"
	"slices"
	"time"

	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/pkg/channel"
)

const (
	// goodContents is how many good contents are kept.
	goodContents = 2
	// failedContents is how many bad contents are remembered. Without that memory, a chart that renders now one way
	// and now another would be upgraded and rolled back for ever.
	failedContents = 4
)

// Event is something that happens to an addon. An event that makes no sense in the present state changes nothing.
type Event interface {
	// after is given a copy of the state. It returns nil if the addon no longer has any.
	after(record.Rollback) *record.Rollback
}

// Next returns the state after an event. A nil state stands for an addon without rollback. If nothing changes, Next
// returns the same pointer.
func Next(state *record.Rollback, event Event) *record.Rollback {
	if _, begins := event.(TrialBegun); state == nil && !begins {
		return nil
	}
	next := event.after(*cmp.Or(state, &record.Rollback{}))
	if reflect.DeepEqual(next, state) {
		return state
	}
	return next
}

// SourceRead says what the source now has. It ends a rollback if the content has changed, and a trial if the source
// has returned to the good content.
type SourceRead struct {
	// Addon is nil if the addon has left the source. It has an error if it cannot be read.
	Addon *channel.Addon
	// Default is --rollback-after.
	Default time.Duration
}

func (e SourceRead) after(r record.Rollback) *record.Rollback {
	switch {
	case e.Addon == nil:
		return nil
	case e.Addon.Err != nil || e.Addon.Skipped != "":
		return &r
	}
	r = withSettings(r, e.Addon, e.Default)
	content := e.Addon.Content
	hasFailed := r.Trial != nil && slices.Contains(r.Trial.Failed, content)
	if r.Back != nil && content != r.Back.From && !hasFailed {
		// A good content that a person has gone back past is no longer good.
		r.Good = r.Good[max(0, slices.Index(r.Good, r.Back.To)):]
		r.Back = nil
	}
	if r.Back == nil && len(r.Good) > 0 && r.Good[0].Content == content {
		r.Trial = nil
	}
	// With rollback turned off the kept contents fall behind, and must not come back some day.
	if r.After == 0 && r.Back == nil && (r.Trial != nil || r.Latest().Content != content) {
		return nil
	}
	return &r
}

// TrialBegun says that a new content has passed its dry run and is about to be applied.
type TrialBegun struct {
	SourceRead
	Content record.Kept
	// Migration says how the content may migrate data, if it may.
	Migration string
}

func (e TrialBegun) after(r record.Rollback) *record.Rollback {
	if r.Back != nil {
		return &r
	}
	r = withSettings(r, e.Addon, e.Default)
	// What the contents since the good one have done still counts.
	earlier := cmp.Or(r.Trial, &record.Trial{})
	r.Trial = &record.Trial{Kept: e.Content, Migration: cmp.Or(e.Migration, earlier.Migration), Failed: earlier.Failed}
	return &r
}

// HealthSeen says since when the content on trial has been healthy. The time is zero if the content is not.
type HealthSeen struct{ Since time.Time }

func (e HealthSeen) after(r record.Rollback) *record.Rollback {
	if r.OnTrial() && !r.Trial.HealthySince.Equal(e.Since) {
		trial := *r.Trial
		trial.HealthySince = e.Since
		r.Trial = &trial
	}
	return &r
}

// KeptAnew says that the content on trial has been stored again, because its Secrets were lost.
type KeptAnew struct{ Content record.Kept }

func (e KeptAnew) after(r record.Rollback) *record.Rollback {
	if r.OnTrial() && r.Trial.Content == e.Content.Content {
		trial := *r.Trial
		trial.Kept = e.Content
		r.Trial = &trial
	}
	return &r
}

// TrialPassed says that the content on trial has stayed healthy for long enough.
type TrialPassed struct {
	Content record.Kept
	// Superseded is set if the source has the next content already.
	Superseded bool
}

func (e TrialPassed) after(r record.Rollback) *record.Rollback {
	switch {
	case !r.OnTrial() || r.Trial.Content != e.Content.Content:
		return &r
	case r.Unasked && !e.Superseded: // The content that has dropped the setting is good, so rollback ends.
		return nil
	}
	isSame := func(good record.Kept) bool { return good.Content == e.Content.Content }
	earlier := slices.DeleteFunc(slices.Clone(r.Good), isSame)
	r.Good = append([]record.Kept{e.Content}, earlier[:min(len(earlier), goodContents-1)]...)
	r.Trial, r.Unasked = nil, false
	return &r
}

// RolledBack says that a good content takes the place of the source's, because a trial has failed or a person has
// asked for it.
type RolledBack struct{ Back record.Back }

func (e RolledBack) after(r record.Rollback) *record.Rollback {
	if !slices.Contains(r.Good, e.Back.To) {
		return &r
	}
	e.Back.Cause = record.Shorten(e.Back.Cause, record.LongReason/2)
	r.Back = &e.Back
	if r.Trial != nil {
		trial := *r.Trial
		trial.HealthySince = time.Time{}
		trial.Failed = append([]string{trial.Content}, trial.Failed[:min(len(trial.Failed), failedContents-1)]...)
		r.Trial = &trial
	}
	return &r
}

// Retried says that a person wants the source's content to be applied again.
type Retried struct{}

func (Retried) after(r record.Rollback) *record.Rollback {
	if r.Back != nil && r.Trial != nil {
		r.Trial = &record.Trial{Kept: r.Trial.Kept, Migration: r.Trial.Migration}
	}
	r.Back = nil
	return &r
}
