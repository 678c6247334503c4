package promises

import (
	"encoding/json"
	"fmt"
	"net/http"
	"path"
	"strings"
	"time"

	"channeld.io/channeld/pkg/manifest"
)

// Author says who has sent a write.
type Author int

// The authors. ByHand is the test itself, which plays a person or an operator.
const (
	Channeld Author = iota
	ByHand
	ControlPlane
)

// Object names an object as the audit log does. Resource is a plural, such as "configmaps".
type Object struct{ Group, Resource, Namespace, Name string }

func (o Object) String() string { return o.Resource + " " + path.Join(o.Namespace, o.Name) }

func (o Object) isJob() bool   { return o.Group == "batch" && o.Resource == "jobs" }
func (o Object) isEvent() bool { return o.Resource == "events" }

// runsToCompletion reports whether a hook of this kind runs a program.
func (o Object) runsToCompletion() bool { return o.isJob() || o.Group == "" && o.Resource == "pods" }

// Write is a request that could change an object.
type Write struct {
	At     time.Time
	Author Author
	Verb   string
	Object Object
	// Status is set for a write to the status subresource.
	Status bool
	// Record is set for a write to a channel's record.
	Record bool
	DryRun bool
	// Code is the HTTP status of the server's answer.
	Code int
	// Body is what was sent, as JSON. It is empty for a Secret and for most writes of other authors than channeld.
	Body string
}

func (w Write) String() string {
	return fmt.Sprintf("%s %s at %s", w.Verb, w.Object, w.At.Format("15:04:05.000"))
}

// tookEffect reports whether the server has accepted the write, and not only as a dry run.
func (w Write) tookEffect() bool { return !w.DryRun && w.Code < http.StatusMultipleChoices }

func (w Write) deletes() bool { return w.Verb == "delete" && w.tookEffect() }

// createsByApply reports whether channeld has applied a manifest whose object did not exist.
func (w Write) createsByApply() bool {
	return w.Author == Channeld && w.Verb == "patch" && w.Code == http.StatusCreated && !w.DryRun
}

// isBookkeeping reports whether the write only tells what has happened: it goes to the record or is an Event.
func (w Write) isBookkeeping() bool { return w.Record || w.Object.isEvent() }

// setsControl reports whether a command such as retry or suspend has left an instruction on the record.
func (w Write) setsControl() bool {
	return w.Record && w.Verb == "patch" && w.tookEffect() && strings.HasPrefix(w.Body, `{"metadata"`)
}

// isIntervention reports whether a person has changed the cluster, or has given channeld an instruction.
func (w Write) isIntervention() bool {
	return w.Author == ByHand && !w.Status && w.tookEffect() || w.setsControl()
}

// reportsFailure reports whether the write marks a Job or a Pod as failed.
func (w Write) reportsFailure() bool {
	return w.Status && w.Object.runsToCompletion() && strings.Contains(w.Body, `"Failed"`)
}

// hookPhase returns the hash mark of an applied hook, which names the hook's phase. For other writes it returns "".
func (w Write) hookPhase() string {
	marks := manifest.Marks{Hash: w.annotation(manifest.HashAnnotation)}
	if !marks.IsHook() {
		return ""
	}
	return marks.Hash
}

func (w Write) annotation(key string) string {
	var body struct {
		Metadata struct{ Annotations map[string]string }
	}
	_ = json.Unmarshal([]byte(w.Body), &body) // A body that is no object has no annotations.
	return body.Metadata.Annotations[key]
}
