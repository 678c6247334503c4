package promises

import (
	"slices"
	"time"
)

// inFlight is how long a delete may be on its way. If an object returns to the source within this
// time before its delete arrives, channeld may have sent the delete before the object returned.
const inFlight = 2 * time.Second

// deletesOfDeclaredObjects finds the deletes of objects that were declared before and after the delete.
func deletesOfDeclaredObjects(h *History) (findings []finding) {
	for _, w := range h.writes {
		if w.Author != Channeld || !w.deletes() || w.Record {
			continue
		}
		if slices.ContainsFunc(allowedDeletes, func(allowed func(*History, Write) bool) bool { return allowed(h, w) }) {
			continue
		}
		switch {
		case sourceDeclares(h, w):
			findings = append(findings, finding{w, "the source declares the object"})
		case rollbackNeeds(h, w):
			findings = append(findings, finding{w, "the addon is rolled back to a content that has the object"})
		case createdAgain(h, w):
			findings = append(findings, finding{w, "channeld created the object again, with no change of the source"})
		}
	}
	return findings
}

// sendingOf returns the span in which channeld may have decided on a write and sent it.
func (h *History) sendingOf(w Write) span {
	sending := span{w.At, w.At}
	for _, c := range h.running(sending) {
		if c.Started.Before(sending.from) {
			sending.from = c.Started
		}
	}
	if earliest := w.At.Add(-inFlight); sending.from.Before(earliest) {
		sending.from = earliest
	}
	return sending
}

// sourceDeclares reports whether the source declares a deleted object. While an addon is rolled back,
// its source does not count: the rollback takes back what the bad content has created.
func sourceDeclares(h *History, deletion Write) bool {
	declaration, declared := h.declaredThroughout(deletion.Object, h.sendingOf(deletion))
	return declared && !h.rolledBack(declaration.Addon, deletion.At)
}

// rollbackNeeds reports whether a deleted object belongs to the good content that its addon is rolled back to.
func rollbackNeeds(h *History, deletion Write) bool {
	current, _ := h.recordAt(deletion.At)
	for addon := range current.Addons {
		content := h.restoredContent(addon, deletion.At)
		if content != "" && h.contentDeclares(addon, content, deletion.Object) {
			return true
		}
	}
	return false
}

// createdAgain reports whether channeld has created a deleted object again for no reason that the history
// shows. This needs no knowledge of the source, so it also covers remote and encrypted sources.
func createdAgain(h *History, deletion Write) bool {
	_, after := h.around(deletion)
	at := slices.IndexFunc(after, Write.createsByApply)
	if at < 0 {
		return false
	}
	gap, sending := span{deletion.At, after[at].At}, h.sendingOf(deletion)
	if h.sourceChanged(gap) || h.happened(gap, Write.isIntervention) {
		return false
	}
	_, wasDeclared := h.declaredThroughout(deletion.Object, span{sending.from, sending.from})
	return wasDeclared || !h.sourceChanged(sending)
}
