package rollback

import (
	"cmp"
	"reflect"
	"slices"
	"time"

	"channeld.io/channeld/internal/reconcile/plan"
	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/pkg/channel"
)

const (
	goodContents = 2
	// failedContents is how many are remembered, so that a chart which renders now one
	// way and now another is not upgraded and rolled back for ever.
	failedContents = 4
)

// Arrival is what a revision, and people, ask of one addon.
type Arrival struct {
	// Addon is nil if it has left the source, and has an error if that cannot be read.
	Addon *channel.Addon
	// Default is --rollback-after.
	Default time.Duration
	Retry   bool
}

// OnArrival returns an addon's state, which may be nil, once a revision has come.
func OnArrival(before *record.Rollback, a Arrival) *record.Rollback {
	if before == nil || a.Addon == nil {
		return nil
	}
	r := *before
	if a.Retry && r.Back != nil {
		r.Back = nil
		if r.Trial != nil {
			r.Trial = &record.Trial{Kept: r.Trial.Kept, Migration: r.Trial.Migration}
		}
	}
	if a.Addon.Err == nil && a.Addon.Skipped == "" {
		r = withContent(withSettings(r, a.Addon, a.Default), a.Addon.Content)
		// What is not kept up to date must not come back some day.
		if r.After == 0 && r.Back == nil && (r.Trial != nil || r.Latest().Content != a.Addon.Content) {
			return nil
		}
	}
	if reflect.DeepEqual(r, *before) {
		return before
	}
	return &r
}

func withSettings(r record.Rollback, addon *channel.Addon, byDefault time.Duration) record.Rollback {
	after, asked := plan.RollbackAfter(addon, byDefault, &r)
	r.After, r.Migrates = after, addon.Rollback.Migrates
	// A run without the flag that changes nothing writes nothing.
	r.Unasked = !asked && (r.Unasked || r.Latest().Content != addon.Content)
	return r
}

func withContent(r record.Rollback, content string) record.Rollback {
	hasFailed := r.Trial != nil && slices.Contains(r.Trial.Failed, content)
	if r.Back != nil && content != r.Back.From && !hasFailed {
		// A good content that a person has gone back past is good no more.
		r.Good, r.Back = r.Good[max(0, slices.Index(r.Good, r.Back.To)):], nil
	}
	if r.Back == nil && len(r.Good) > 0 && r.Good[0].Content == content {
		r.Trial = nil
	}
	return r
}

// Begun returns the state, which may be nil so far, with a new content on trial.
func Begun(before *record.Rollback, addon *plan.Addon, byDefault time.Duration, trial record.Trial) *record.Rollback {
	r := withSettings(*cmp.Or(before, &record.Rollback{}), addon.Addon, byDefault)
	if r.Trial != nil {
		trial.Migration, trial.Failed = cmp.Or(trial.Migration, r.Trial.Migration), r.Trial.Failed
	}
	r.Trial = &trial
	return &r
}

// Promoted returns the state with the content on trial as the latest good one.
func Promoted(r record.Rollback, content record.Kept) *record.Rollback {
	if r.Unasked {
		return nil
	}
	earlier := slices.DeleteFunc(slices.Clone(r.Good), func(good record.Kept) bool { return good.Content == content.Content })
	r.Good = append([]record.Kept{content}, earlier[:min(len(earlier), goodContents-1)]...)
	r.Trial = nil
	return &r
}

// RolledBack returns the state with a rollback in force.
func RolledBack(r record.Rollback, back record.Back) *record.Rollback {
	back.Cause = record.Shorten(back.Cause, record.LongReason/2)
	r.Back = &back
	if r.Trial != nil {
		trial := *r.Trial
		trial.HealthySince = time.Time{}
		trial.Failed = append([]string{trial.Content}, trial.Failed[:min(len(trial.Failed), failedContents-1)]...)
		r.Trial = &trial
	}
	return &r
}

// Objection says why bad content is not rolled back by itself, or returns "".
func Objection(r *record.Rollback) string {
	switch {
	case r.Migrates != nil && *r.Migrates:
		return "it says migrates: true"
	case r.Migrates == nil && r.Trial.Migration != "":
		return r.Trial.Migration + ", and so may have migrated data"
	}
	return ""
}
