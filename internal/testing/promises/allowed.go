package promises

import (
	"net/http"
	"slices"
	"strings"

	"channeld.io/channeld/pkg/manifest"
)

const deletePolicyAnnotation = "helm.sh/hook-delete-policy"

// allowedDeletes recognise the cases in which channeld may delete an object that is declared.
var allowedDeletes = []func(h *History, deletion Write) bool{
	isUninstall,
	isRecreate,
	isRetryOfFailedJob,
	followsHookPolicy,
}

func isUninstall(h *History, deletion Write) bool {
	return h.ran(Uninstall, span{deletion.At, deletion.At})
}

// isRecreate recognises the way to change an immutable field: since channeld last changed the object,
// an apply has been refused as invalid, and the server has then passed the manifest in a dry-run create.
func isRecreate(h *History, deletion Write) bool {
	before, _ := h.around(deletion)
	refused, tried := false, false
	for _, w := range before {
		switch {
		case w.Author != Channeld:
		case w.deletes() || w.createsByApply():
			refused, tried = false, false
		case w.Verb == "patch" && w.Code == http.StatusUnprocessableEntity:
			refused, tried = true, false
		case w.Verb == "patch" && w.DryRun:
			refused = refused || h.happened(span{w.At, deletion.At}, probesDefaultsOf(w.Object))
		case w.Verb == "create" && w.DryRun:
			// The server answers "already exists" only after the manifest has passed validation.
			tried = refused && w.Code == http.StatusConflict
		case w.Verb == "patch" && w.tookEffect():
			tried = false
		}
	}
	return tried
}

// probesDefaultsOf matches the request by which channeld refuses an apply itself. The server accepts an apply
// that drops an immutable field, and keeps the old value. channeld finds that out by comparing a dry run of
// the apply with a dry-run create under a generated name.
func probesDefaultsOf(object Object) func(Write) bool {
	object.Name = ""
	return func(w Write) bool {
		return w.Author == Channeld && w.Verb == "create" && w.DryRun && w.Object == object
	}
}

// isRetryOfFailedJob recognises a Job that has failed since it was created, and for which a retry was then requested.
func isRetryOfFailedJob(h *History, deletion Write) bool {
	before, _ := h.around(deletion)
	for _, w := range slices.Backward(before) {
		if w.createsByApply() || !w.Object.isJob() {
			break
		}
		if w.reportsFailure() && h.happened(span{w.At, deletion.At}, requestsRetry) {
			return true
		}
	}
	return false
}

func requestsRetry(w Write) bool {
	return w.setsControl() && strings.Contains(w.Body, "retry.channeld.io/")
}

// followsHookPolicy recognises a hook that is deleted when it has ended, if its delete policy asks for that,
// and a hook that makes way for its next run.
func followsHookPolicy(h *History, deletion Write) bool {
	before, after := h.around(deletion)
	declaration, _ := h.declaredThroughout(deletion.Object, span{deletion.At, deletion.At})
	failed := false
	for _, w := range before {
		failed = w.reportsFailure() || failed && !w.createsByApply()
		if w.tookEffect() && w.hookPhase() != "" {
			declaration = Declaration{Hook: true, DeletePolicy: w.annotation(deletePolicyAnnotation)}
		}
	}
	ending := manifest.HookSucceeded
	if failed {
		ending = manifest.HookFailed
	}
	if strings.Contains(declaration.DeletePolicy, string(ending)) {
		return true
	}
	if next := slices.IndexFunc(after, Write.createsByApply); next >= 0 {
		return declaration.Hook || after[next].hookPhase() != ""
	}
	// The test may have stopped channeld between the delete and the next run.
	return declaration.Hook && h.interrupted(span{deletion.At, deletion.At.Add(inFlight)})
}

// interrupted reports whether a request was lost in a span, or a command ended there with its work unfinished.
func (h *History) interrupted(s span) bool {
	return h.disturbed(s) || slices.ContainsFunc(h.commands, func(c *Command) bool {
		return s.has(c.Ended) && (c.Code != 0 || c.Verb == Run)
	})
}
