package promises

import (
	"slices"
	"sort"
	"time"
)

// History is what has happened in one test. Make it with NewHistory.
type History struct {
	writes   []Write
	commands []*Command
	// disturbances are the times of the faults and signals that the test has caused.
	disturbances []time.Time

	byObject map[Object][]Write
	records  []recordVersion
}

// NewHistory takes commands in the order of their start.
func NewHistory(writes []Write, commands []*Command, disturbances []time.Time) *History {
	writes = slices.SortedStableFunc(slices.Values(writes), func(a, b Write) int { return a.At.Compare(b.At) })
	h := &History{writes: writes, commands: commands, disturbances: disturbances, byObject: map[Object][]Write{}}
	for _, w := range writes {
		h.byObject[w.Object] = append(h.byObject[w.Object], w)
	}
	h.records = recordVersions(writes)
	return h
}

// span is the time between two instants, which are not part of it.
type span struct{ from, to time.Time }

func (s span) has(t time.Time) bool { return t.After(s.from) && t.Before(s.to) }

// during returns the writes in a span. The writes must be sorted by time.
func during(writes []Write, s span) []Write {
	writes = writes[sort.Search(len(writes), func(i int) bool { return writes[i].At.After(s.from) }):]
	return writes[:sort.Search(len(writes), func(i int) bool { return !writes[i].At.Before(s.to) })]
}

// happened reports whether some write in a span matches.
func (h *History) happened(s span, match func(Write) bool) bool {
	return slices.ContainsFunc(during(h.writes, s), match)
}

// around returns the writes to the object of a write that came before that write, and the writes that came after it.
func (h *History) around(w Write) (before, after []Write) {
	all := h.byObject[w.Object]
	return during(all, span{to: w.At}), all[sort.Search(len(all), func(i int) bool { return all[i].At.After(w.At) }):]
}

func (h *History) disturbed(s span) bool { return slices.ContainsFunc(h.disturbances, s.has) }

// running returns the commands that ran at some time in a span.
func (h *History) running(s span) (commands []*Command) {
	for _, c := range h.commands {
		if !c.Started.After(s.to) && !c.Ended.Before(s.from) {
			commands = append(commands, c)
		}
	}
	return commands
}

// ran reports whether a subcommand ran at some time in a span.
func (h *History) ran(verb Verb, s span) bool {
	return slices.ContainsFunc(h.running(s), func(c *Command) bool { return c.Verb == verb })
}

// snapshots returns every version of the source that a command can have read in a span.
func (h *History) snapshots(s span) (all []Snapshot) {
	for _, c := range h.running(s) {
		all = append(all, c.snapshotsAround(s)...)
	}
	return all
}

// sourceChanged reports whether the source, or the flags that go with it, may have changed in a span.
func (h *History) sourceChanged(s span) bool {
	all := h.snapshots(s)
	return slices.ContainsFunc(all, func(other Snapshot) bool { return other.Digest != all[0].Digest })
}

// declaredThroughout reports whether the source is known to declare an object in the whole of a span.
func (h *History) declaredThroughout(object Object, s span) (declaration Declaration, declared bool) {
	for _, snapshot := range h.snapshots(s) {
		if declaration, declared = snapshot.Declared()[object]; !declared {
			break
		}
	}
	return declaration, declared
}
