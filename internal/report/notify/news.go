// Package notify tells a chat, or any receiver of JSON, when addons break and when they recover.
package notify

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/internal/base/phrase"
	"channeld.io/channeld/internal/reconcile/brakes"
	"channeld.io/channeld/internal/reconcile/result"
	"channeld.io/channeld/internal/record"
)

// heldSuffix is added to an addon's label to form the topic of the addon's held deletes. No label has a slash.
const heldSuffix = "/held"

// Held and Released are the states of deletes.
const (
	Held     = "Held"
	Released = "Released"
)

// Change is one change of state that a notification reports.
type Change struct {
	// Addon is empty for the channel itself.
	Addon string `json:"addon,omitempty"`
	// State is Failed, Degraded, RolledBack or Held, or else Ready, Gone or Released for a recovery.
	State   string `json:"state"`
	Message string `json:"message,omitempty"`
	// Command is what to run next.
	Command string `json:"command,omitempty"`

	// topic and mark are the key and the value in record.State.Notified. A recovery has no mark.
	topic, mark string
}

// news returns the changes between a record and the notifications that have been sent. command turns arguments into
// a whole command line.
func news(state *record.State, told map[string]string, command func(arguments string) string) (changes []Change) {
	labels := sets.KeySet(state.Addons).Insert("")
	for topic := range told {
		labels.Insert(strings.TrimSuffix(topic, heldSuffix))
	}
	problems := map[string][]record.Problem{}
	for _, problem := range state.Problems {
		problems[problem.Addon] = append(problems[problem.Addon], problem)
	}
	for _, label := range sets.List(labels) {
		name := state.NameOf(label)
		own := problems[name]
		for _, change := range []Change{stateOf(label, state.Addons[label], own), holdOf(label, state, own, told)} {
			if change.State == "" || change.mark == told[change.topic] {
				continue
			}
			change.Addon = name
			if change.Command != "" {
				change.Command = command(change.Command)
			}
			changes = append(changes, change)
		}
	}
	return changes
}

// stateOf returns the change that describes an addon's phase. The State is empty while the addon is still
// progressing, because a recovery must not be announced before the addon is healthy.
func stateOf(label string, addon *record.Addon, problems []record.Problem) Change {
	change := Change{topic: label}
	phase := cmp.Or(addon, &record.Addon{Phase: record.Gone}).Phase
	if label == "" {
		phase = record.Ready
		if len(problems) > 0 && problems[0].Type == string(result.Failed) {
			phase = record.Failed
		}
	}
	switch {
	case phase == record.Ready || phase == record.Gone:
		change.State = string(phase)
		return change
	case !phase.IsBad():
		return change
	}
	change.State, change.mark, change.Command = string(phase), string(phase), strings.TrimSpace("status "+label)
	if len(problems) > 0 {
		change.Message = problems[0].Reason
	}
	if phase == record.RolledBack && addon.Rollback.IsBack() {
		change.mark += " " + addon.Rollback.Back.From
		change.Message, change.Command = addon.Rollback.Back.Cause, "history "+label
	}
	return change
}

// holdOf reports an addon's held deletes once, and again when their number grows.
func holdOf(label string, state *record.State, problems []record.Problem, told map[string]string) Change {
	held := slices.DeleteFunc(slices.Clone(problems), func(p record.Problem) bool {
		return p.Type != string(result.Held) || brakes.Name(p.Brake).EndsByItself()
	})
	change := Change{topic: label + heldSuffix}
	before, _ := strconv.Atoi(told[change.topic])
	switch {
	case len(held) == 0:
		change.State = Released
	case len(held) > before:
		change.State, change.mark = Held, strconv.Itoa(len(held))
		change.Message, change.Command = held[0].Reason, strings.TrimSpace("status "+label)
		if len(held) > 1 {
			change.Message += "; " + phrase.AndMore(len(held)-1)
		}
		if held[0].Brake != "" && state.Hold != "" {
			change.Command = "prune approve " + state.Hold
		}
	}
	return change
}

// after returns the new value of record.State.Notified once some changes have been sent.
func after(told map[string]string, changes []Change) map[string]string {
	next := map[string]string{}
	maps.Copy(next, told)
	for _, change := range changes {
		next[change.topic] = change.mark
		if change.mark == "" {
			delete(next, change.topic)
		}
	}
	return next
}
