package result

import (
	"maps"
	"slices"

	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/pkg/manifest"
)

// Ledger holds the problems that have been reported, by their addon's label. The channel's own problems are under "".
// The ledger tells new problems from known problems, and provides the sample of problems for the record. An entry is
// replaced, never changed.
type Ledger map[string]Entry

// Entry holds the problems of one addon.
type Entry struct {
	// problems are the problems for the record. The first problem of each type comes before all others.
	problems []record.Problem
	// known holds the text of each outcome that has been reported.
	known        map[outcomeKey]string
	held, failed int
}

// outcomeKey identifies an outcome across passes, even after the record has shortened its text.
type outcomeKey struct {
	action, reason string
	object         manifest.ID
}

func keyOf(problem record.Problem) outcomeKey {
	key := outcomeKey{problem.Type, record.Shorten(problem.Reason, record.LongReason), problem.Object}
	// The text of these problems changes at every step of a rollout. That does not make them new problems.
	if problem.Type == string(Unready) || problem.Type == string(Waiting) || problem.Type == string(Degraded) {
		key.reason = ""
	}
	return key
}

// NewLedger returns the ledger that a record was written from.
func NewLedger(state *record.State) Ledger {
	byLabel := map[string][]record.Problem{}
	for _, problem := range state.Problems {
		label := ""
		if problem.Addon != "" {
			label = manifest.LabelValue(problem.Addon)
		}
		byLabel[label] = append(byLabel[label], problem)
	}
	ledger := Ledger{}
	for label, problems := range byLabel {
		ledger[label] = newEntry(problems, false)
	}
	return ledger
}

func newEntry(problems []record.Problem, suspended bool) Entry {
	entry := Entry{known: make(map[outcomeKey]string, len(problems))}
	var others []record.Problem
	for _, problem := range problems {
		entry.known[keyOf(problem)] = problem.Reason
		switch Action(problem.Type) {
		case Held:
			entry.held++
		case Failed:
			entry.failed++
		default: // Totals counts only held deletes and failures.
		}
		switch {
		case suspended && problem.Type == string(Suspended): // The addon's phase already shows the suspension.
		case !entry.has(problem.Type):
			entry.problems = append(entry.problems, problem)
		default:
			others = append(others, problem)
		}
	}
	entry.problems = append(entry.problems, others...)
	return entry
}

func (e Entry) has(problemType string) bool {
	return slices.ContainsFunc(e.problems, func(p record.Problem) bool { return p.Type == problemType })
}

// Posting says how to enter an addon's outcomes.
type Posting struct {
	// Suspended is set if the whole addon is suspended.
	Suspended bool
	// KeepWording keeps the old text of known problems, to avoid a write of the record.
	KeepWording bool
}

// Post returns the next entry for an addon's lasting outcomes. marked is a sorted copy of the outcomes, with Known set
// on each outcome that was reported before. outdated is true if KeepWording has kept an old text.
func (e Entry) Post(outcomes []Outcome, how Posting) (next Entry, marked []Outcome, outdated bool) {
	marked = slices.Clone(outcomes)
	Sort(marked)
	problems := make([]record.Problem, len(marked))
	for i, o := range marked {
		problems[i] = record.Problem{
			Addon:  o.Addon,
			Object: o.Object,
			Type:   string(o.Action),
			Reason: o.String(),
			Brake:  string(o.Brake),
			Cause:  o.Cause,
		}
		key := keyOf(problems[i])
		before, known := e.known[key]
		marked[i].Known = known
		if known && how.KeepWording && key.reason == "" && before != problems[i].Reason {
			problems[i].Reason, outdated = before, true
		}
	}
	return newEntry(problems, how.Suspended), marked, outdated
}

// Sample returns as many problems as the record can hold, and the number of problems that it leaves out. The most
// serious problem of every addon comes before the second problem of any addon.
func (l Ledger) Sample() (problems []record.Problem, omitted int) {
	var lists [][]record.Problem
	for _, label := range slices.Sorted(maps.Keys(l)) {
		if own := l[label].problems; len(own) > 0 {
			lists = append(lists, own)
			omitted += len(own)
		}
	}
	problems = slices.Grow(problems, min(omitted, record.MaxProblems))
	for round := 0; len(lists) > 0 && len(problems) < record.MaxProblems; round++ {
		for _, own := range lists[:min(len(lists), record.MaxProblems-len(problems))] {
			problems = append(problems, own[round])
		}
		lists = slices.DeleteFunc(lists, func(own []record.Problem) bool { return len(own) == round+1 })
	}
	return problems, omitted - len(problems)
}

// Totals counts the deletes that are held and the failures, in the whole channel.
func (l Ledger) Totals() (held, failed int) {
	for _, entry := range l {
		held += entry.held
		failed += entry.failed
	}
	return held, failed
}

// Causes maps each object that a guard holds to the object that the guard protects.
func (l Ledger) Causes() map[manifest.ID]manifest.ID {
	causes := map[manifest.ID]manifest.ID{}
	for _, entry := range l {
		for _, problem := range entry.problems {
			if problem.Cause.Kind != "" {
				causes[problem.Object] = problem.Cause
			}
		}
	}
	return causes
}
