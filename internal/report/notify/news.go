// Package notify tells a chat, or any receiver of JSON, when addons break and when they recover.
package notify

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/internal/reconcile/brakes"
	"channeld.io/channeld/internal/reconcile/result"
	"channeld.io/channeld/internal/record"
)

// heldSuffix makes an addon's topic that of its held deletes. No label has a slash.
const heldSuffix = "/held"

// Held and Released are the states of deletes.
const (
	Held     = "Held"
	Released = "Released"
)

// Change is one piece of news.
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

// news compares a record with what has been told of it. command completes a command line.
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
		for _, change := range []Change{stateOf(label, state.Addons[label], problems[name]), holdOf(label, state, problems[name], told)} {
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

// stateOf returns no State for one that is on its way, since health is not to be announced before it is there.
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

// holdOf tells of holds once, and again when there are more.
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
		change.State, change.mark, change.Message, change.Command = Held, strconv.Itoa(len(held)), held[0].Reason, strings.TrimSpace("status "+label)
		if len(held) > 1 {
			change.Message += fmt.Sprintf("; and %d more", len(held)-1)
		}
		if held[0].Brake != "" && state.Hold != "" {
			change.Command = "prune approve " + state.Hold
		}
	}
	return change
}

// after returns what has been told once some changes have.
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
