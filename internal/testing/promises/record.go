package promises

import (
	"encoding/json"
	"sort"
	"time"
)

// recordVersion is what one write of the record says about rollback. The record's format is stored and stable.
type recordVersion struct {
	at     time.Time
	Addons map[string]struct{ Rollback rollbackState }
}

type rollbackState struct {
	Good  []keptContent
	Trial *keptContent
	Back  *struct{ To keptContent }
}

type keptContent struct{ Content string }

// fallback returns the content that the addon is rolled back to, or would be rolled back to. It returns "" if none.
func (r rollbackState) fallback() string {
	switch {
	case r.Back != nil:
		return r.Back.To.Content
	case len(r.Good) > 0:
		return r.Good[0].Content
	}
	return ""
}

// recordedState returns the state that a write puts into the record, or "" if the write puts none there.
func (w Write) recordedState() string {
	if !w.Record {
		return ""
	}
	type data struct{ State string }
	var created struct{ Data data }
	if json.Unmarshal([]byte(w.Body), &created) == nil {
		return created.Data.State
	}
	var patch []struct{ Value data }
	_ = json.Unmarshal([]byte(w.Body), &patch) // The operations that test a string do not decode, and are not needed.
	for _, operation := range patch {
		if operation.Value.State != "" {
			return operation.Value.State
		}
	}
	return ""
}

func recordVersions(writes []Write) (versions []recordVersion) {
	for _, w := range writes {
		version := recordVersion{at: w.At}
		if w.tookEffect() && json.Unmarshal([]byte(w.recordedState()), &version) == nil {
			versions = append(versions, version)
		}
	}
	return versions
}

// recordAt returns the record as it was at a time, and its later versions.
func (h *History) recordAt(t time.Time) (current recordVersion, later []recordVersion) {
	next := sort.Search(len(h.records), func(i int) bool { return h.records[i].at.After(t) })
	if next > 0 {
		current = h.records[next-1]
	}
	return current, h.records[next:]
}

// restoredContent returns the good content that an addon had at a time, if the addon is rolled back to that
// content: at that time already, or later and before another content becomes good. Otherwise it returns "".
func (h *History) restoredContent(addon string, t time.Time) string {
	current, later := h.recordAt(t)
	state := current.Addons[addon].Rollback
	content := state.fallback()
	for _, version := range later {
		next := version.Addons[addon].Rollback
		switch {
		case next.fallback() != content, state.Back != nil && next.Back == nil:
			return ""
		case next.Back != nil:
			return content
		}
	}
	if state.Back == nil {
		return ""
	}
	return content
}

// contentDeclares reports whether a content of an addon is known to have an object. The content is
// what the source declared for the addon when the record first named the content.
func (h *History) contentDeclares(addon, content string, object Object) bool {
	for _, version := range h.records {
		state := version.Addons[addon].Rollback
		if state.Trial != nil && state.Trial.Content == content || state.fallback() == content {
			declaration, declared := h.declaredThroughout(object, span{version.at, version.at})
			return declared && declaration.Addon == addon && !declaration.Hook
		}
	}
	return false
}

// rolledBack reports whether the record says at a time, or in its next version, that an addon is rolled back.
func (h *History) rolledBack(addon string, t time.Time) bool {
	current, later := h.recordAt(t)
	return current.Addons[addon].Rollback.Back != nil || len(later) > 0 && later[0].Addons[addon].Rollback.Back != nil
}

// onTrial reports whether the record says at a time that some addon's content is on trial.
func (h *History) onTrial(t time.Time) bool {
	current, _ := h.recordAt(t)
	for _, addon := range current.Addons {
		if addon.Rollback.Trial != nil {
			return true
		}
	}
	return false
}
