package rollback

import (
	"errors"
	"testing"
	"time"

	"channeld.io/channeld/internal/reconcile/env"
	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/pkg/channel"
	"channeld.io/channeld/pkg/manifest"
)

func describe(r *record.Rollback) string {
	if r == nil {
		return "off"
	}
	text := "good"
	for _, good := range r.Good {
		text += " " + good.Content
	}
	if r.Trial != nil {
		text += ", trial " + r.Trial.Content
	}
	if r.OnTrial() && !r.Trial.HealthySince.IsZero() {
		text += " healthy"
	}
	if r.Back != nil {
		text += ", back at " + r.Back.To.Content
	}
	return text
}

func named(content string) record.Kept { return record.Kept{Content: content} }

// has is a source with a content, under --rollback-after.
func has(content string) SourceRead {
	return SourceRead{Addon: &channel.Addon{Content: content}, Default: time.Minute}
}

func withoutFlag(content string) SourceRead { return SourceRead{Addon: has(content).Addon} }

func begun(source SourceRead) TrialBegun {
	return TrialBegun{SourceRead: source, Content: named(source.Addon.Content)}
}

func passed(content string) TrialPassed { return TrialPassed{Content: named(content)} }

func backTo(good, from string) RolledBack {
	return RolledBack{record.Back{To: named(good), From: from}}
}

func after(state *record.Rollback, events ...Event) *record.Rollback {
	for _, event := range events {
		state = Next(state, event)
	}
	return state
}

// The states that the tests start from.
var (
	good   = after(nil, begun(has("1")), passed("1"), begun(has("2")), passed("2"))
	trial  = after(good, begun(has("3")), backTo("2", "3"), has("4"), begun(has("4")))
	back   = after(trial, backTo("2", "4"))
	byHand = after(good, backTo("1", "2"))
)

func TestEachEventMovesTheStateMachineOnlyWhereItMakesSense(t *testing.T) {
	never, broken := withoutFlag("5"), SourceRead{Addon: &channel.Addon{Err: errors.New("broken")}}
	never.Addon.Rollback.After = new(time.Duration)
	unasked := after(good, begun(withoutFlag("3")))
	superseded := TrialPassed{Content: named("3"), Superseded: true}
	for name, test := range map[string]struct {
		state *record.Rollback
		event Event
		want  string
	}{
		"off: a source":                {nil, has("1"), "off"},
		"off: a trial":                 {nil, begun(has("1")), "good, trial 1"},
		"off: a rollback":              {nil, backTo("1", "2"), "off"},
		"good: a trial":                {good, begun(has("3")), "good 2 1, trial 3"},
		"good: no flag, and a change":  {good, withoutFlag("5"), "good 2 1"},
		"good: no flag, and no change": {good, withoutFlag("2"), "good 2 1"},
		"good: never":                  {good, never, "off"},
		"good: by hand":                {good, backTo("1", "2"), "good 2 1, back at 1"},
		"good: a late verdict":         {good, passed("3"), "good 2 1"},
		"good: a retry":                {good, Retried{}, "good 2 1"},
		"trial: healthy":               {trial, HealthSeen{noon}, "good 2 1, trial 4 healthy"},
		"trial: passed":                {trial, passed("4"), "good 4 2"},
		"trial: another has passed":    {trial, passed("3"), "good 2 1, trial 4"},
		"trial: failed":                {trial, backTo("2", "4"), "good 2 1, trial 4, back at 2"},
		"trial: back to no good one":   {trial, backTo("9", "4"), "good 2 1, trial 4"},
		"trial: the next content":      {trial, begun(has("5")), "good 2 1, trial 5"},
		"trial: a revert":              {trial, has("2"), "good 2 1"},
		"trial: a broken source":       {trial, broken, "good 2 1, trial 4"},
		"unasked: passed":              {unasked, passed("3"), "off"},
		"unasked: passed too late":     {unasked, superseded, "good 3 2"},
		"back: the same content":       {back, has("4"), "good 2 1, trial 4, back at 2"},
		"back: another failed content": {back, has("3"), "good 2 1, trial 4, back at 2"},
		"back: a fix":                  {back, has("5"), "good 2 1, trial 4"},
		"back: a revert":               {back, has("2"), "good 2 1"},
		"back: a retry":                {back, Retried{}, "good 2 1, trial 4"},
		"back: a broken source":        {back, broken, "good 2 1, trial 4, back at 2"},
		"back: no flag":                {back, withoutFlag("4"), "good 2 1, trial 4, back at 2"},
		"back: a late trial":           {back, begun(has("5")), "good 2 1, trial 4, back at 2"},
		"back: a late verdict":         {back, passed("4"), "good 2 1, trial 4, back at 2"},
		"back: the addon leaves":       {back, SourceRead{}, "off"},
		"by hand: a fix":               {byHand, has("5"), "good 1"},
		"by hand: the same content":    {byHand, has("2"), "good 2 1, back at 1"},
	} {
		before := describe(test.state)
		next := Next(test.state, test.event)
		if got := describe(next); got != test.want {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
		if describe(test.state) != before {
			t.Errorf("%s: the earlier state has been changed", name)
		}
		// The worker and the arrival both work out what the source does to the state, and must agree.
		if _, isSource := test.event.(SourceRead); isSource && Next(next, test.event) != next {
			t.Errorf("%s: the same source changes the state again", name)
		}
	}
}

func TestAKeptContentOverridesTheSourceOnlyWhenItMust(t *testing.T) {
	broken := &channel.Addon{Err: errors.New("broken")}
	for name, test := range map[string]struct {
		state  *record.Rollback
		source *channel.Addon
		mode   env.Mode
		stage  record.Stage
		want   string
	}{
		"rolled back":                     {state: back, source: has("4").Addon, want: "2"},
		"rolled back, and fixed":          {state: back, source: has("5").Addon},
		"rolled back, and broken":         {state: back, source: broken, want: "2"},
		"rolled back, and removed":        {state: back},
		"rolled back, in a diff":          {state: back, source: has("4").Addon, mode: env.DryRun},
		"on trial":                        {state: trial, source: has("4").Addon},
		"on trial, and broken":            {state: trial, source: broken, want: "4"},
		"broken before its hooks are run": {state: trial, source: broken, stage: record.PreHooks},
		"good, and broken":                {state: good, source: broken},
	} {
		state := &record.State{
			Addons:   map[string]*record.Addon{"web": {Rollback: test.state}},
			Releases: map[manifest.ReleaseKey]record.Release{"a/b": {Addon: "web", Run: record.Run{Stage: test.stage}}},
		}
		chosen := choose(state, "web", test.source, env.Options{Mode: test.mode, RollbackAfter: time.Minute})
		if chosen.content.Content != test.want || (chosen.id() == "") != (test.want == "") {
			t.Errorf("%s: chose %q, want %q", name, chosen.content.Content, test.want)
		}
	}
}
