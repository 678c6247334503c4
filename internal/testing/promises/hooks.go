package promises

// repeatedHooks finds the hooks that channeld has created twice for one phase.
// It cannot see a hook that is a Secret, because the audit log has no bodies of Secrets.
func repeatedHooks(h *History) (findings []finding) {
	type run struct {
		hook  Object
		phase string
	}
	previous := map[run]Write{}
	for _, w := range h.writes {
		if !w.createsByApply() || w.hookPhase() == "" {
			continue
		}
		key := run{w.Object, w.hookPhase()}
		if first, seen := previous[key]; seen && !mayRunAgain(h, w.Object, span{first.At, w.At}) {
			findings = append(findings, finding{w, "the hook was already created for this phase, by " + first.String()})
		}
		previous[key] = w
	}
	return findings
}

// mayRunAgain reports whether something in the span between two runs of a hook calls for the second run.
func mayRunAgain(h *History, hook Object, gap span) bool {
	// A delete by the control plane is no reason: a Job expires only after channeld has seen how it ended.
	lost := func(w Write) bool {
		holdsHook := w.Object == Object{Resource: "namespaces", Name: hook.Namespace}
		return w.Author == ByHand && w.deletes() && (w.Object == hook || w.Record || holdsHook)
	}
	if h.happened(gap, lost) || h.ran(Uninstall, gap) {
		return true
	}
	// A release that has left the source and returns is installed anew.
	if h.sourceChanged(gap) {
		if _, declared := h.declaredThroughout(hook, gap); !declared {
			return true
		}
	}
	if hook.runsToCompletion() {
		return h.happened(gap, func(w Write) bool { return w.Object == hook && w.reportsFailure() })
	}
	// The other hooks serve the Jobs of their phase, so they are needed again when the phase starts again.
	return h.happened(gap, Write.reportsFailure) || h.interrupted(gap)
}
