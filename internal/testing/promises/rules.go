// Package promises checks what channeld promises in every situation, whatever a test is about.
//
// A Recorder collects the History of one end-to-end test: the writes in the API server's audit log,
// the commands that ran, and snapshots of their source. Each Rule is a pure function of that History.
// To add a promise, write such a function and a table test for it, and give it a row in rules.
package promises

import (
	"fmt"
	"slices"
)

// Rule names a promise.
type Rule string

// The rules.
const (
	KeepsDeclaredObjects Rule = "nothing is deleted that is declared before and after"
	RunsHooksOnce        Rule = "no hook runs twice"
	SettledSyncIsIdle    Rule = "a sync of a settled channel writes nothing"
	DaemonRepeatsNoWrite Rule = "a daemon does not repeat a write without cause"
)

var rules = []struct {
	name  Rule
	check func(*History) []finding
}{
	{KeepsDeclaredObjects, deletesOfDeclaredObjects},
	{RunsHooksOnce, repeatedHooks},
	{SettledSyncIsIdle, writesOfSettledSyncs},
	{DaemonRepeatsNoWrite, repeatedWrites},
}

// finding is a write that breaks a rule, and says why it does.
type finding struct {
	write Write
	why   string
}

// Check returns one error for each write that breaks a rule, apart from the waived rules.
func Check(h *History, waived ...Rule) (violations []error) {
	for _, rule := range rules {
		if slices.Contains(waived, rule.name) {
			continue
		}
		for _, f := range rule.check(h) {
			violations = append(violations, fmt.Errorf("broken promise %q: %s: %s", rule.name, f.write, f.why))
		}
	}
	return violations
}
