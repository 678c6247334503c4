package promises

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

// maxRepeats is how often a daemon may send the same write with no cause between. A write can cross
// the watch event of the write before it, so one repeat does not show a loop.
const maxRepeats = 2

// writesOfSettledSyncs finds the writes of each sync that follows a successful sync of the same source.
func writesOfSettledSyncs(h *History) (findings []finding) {
	for i := 1; i < len(h.commands); i++ {
		first, second := h.commands[i-1], h.commands[i]
		if !findsChannelSettled(h, first, second) {
			continue
		}
		for _, w := range during(h.writes, second.span()) {
			if w.Author == Channeld && !hasCause(h, w, span{first.Started, w.At}) {
				findings = append(findings, finding{w, "the sync before had succeeded, and nothing has changed since"})
			}
		}
	}
	return findings
}

func findsChannelSettled(h *History, first, second *Command) bool {
	both := span{first.Started, second.Ended}
	sameSync := first.Verb == Sync && second.Verb == Sync && first.Revision == second.Revision
	if !sameSync || first.Code != 0 || len(h.running(both)) > 2 || h.sourceChanged(both) {
		return false
	}
	// Time alone ends a trial, and a suspension that was given a duration.
	suspendsUntil := func(w Write) bool { return w.setsControl() && strings.Contains(w.Body, "until") }
	return !h.onTrial(first.Ended) && !h.happened(span{to: second.Ended}, suspendsUntil)
}

// repeatedWrites finds the writes that a daemon sends again and again, and that the server accepts each time.
// A write that the server refuses is rightly retried.
func repeatedWrites(h *History) (findings []finding) {
	for _, daemon := range h.commands {
		if daemon.Verb != Run {
			continue
		}
		series := map[string][]Write{}
		for _, w := range during(h.writes, daemon.span()) {
			if w.Author != Channeld || !w.tookEffect() || w.setsControl() {
				continue
			}
			key := w.content()
			if earlier := series[key]; len(earlier) > 0 {
				gap := span{earlier[len(earlier)-1].At, w.At}
				if h.sourceChanged(gap) || hasCause(h, w, gap) {
					series[key] = nil
				}
			}
			series[key] = append(series[key], w)
			if len(series[key]) == maxRepeats+1 {
				why := fmt.Sprintf("the daemon has sent it %d times: %.200s", maxRepeats+1, key)
				findings = append(findings, finding{w, why})
			}
		}
	}
	return findings
}

// content is equal for two writes that say the same. It leaves out the record's serial number,
// and an Event's name and time, which differ in every write.
func (w Write) content() string {
	if state := w.recordedState(); state != "" {
		return fmt.Sprint(w.Object, state)
	}
	var event struct{ Reason, Message string }
	if w.Object.isEvent() && json.Unmarshal([]byte(w.Body), &event) == nil {
		return fmt.Sprint(w.Object.Namespace, event)
	}
	return fmt.Sprint(w.Verb, w.Object, w.Body)
}

// hasCause reports whether somebody else has done something in a span that can explain a write of channeld.
// A person's change can explain any write. A controller's write explains only a write to the same
// object, and bookkeeping, because health is recorded.
func hasCause(h *History, w Write, s span) bool {
	return h.disturbed(s) || slices.ContainsFunc(during(h.writes, s), func(other Write) bool {
		if other.isIntervention() {
			return true
		}
		foreign := other.Author != Channeld && other.tookEffect()
		return foreign && (w.isBookkeeping() || other.Object == w.Object && !other.Status)
	})
}
