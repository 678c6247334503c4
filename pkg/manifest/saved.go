package manifest

import (
	"encoding/json"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Saved is the stored form of an Object, which can be applied again without its source. Clusters store this format.
type Saved struct {
	ID      ID     `json:"id"`
	Version string `json:"version"`
	File    string `json:"file"`
	Line    int    `json:"line,omitempty"`
	Digest  string `json:"digest"`
	// Manifest is empty for an object of which only the name is kept.
	Manifest json.RawMessage `json:"manifest,omitempty"`
}

// SavedName returns the stored form of the object without its manifest.
func (o *Object) SavedName() Saved {
	return Saved{ID: o.ID, Version: o.Version, File: o.Position.File, Line: o.Position.Line, Digest: o.Digest}
}

// Saved returns the stored form of the object with its manifest.
func (o *Object) Saved() Saved {
	saved := o.SavedName()
	saved.Manifest = o.JSON()
	return saved
}

// Skipped returns an empty object with the saved ID. The object is neither applied nor pruned, for the given reason.
func (s Saved) Skipped(reason string) *Object {
	apiVersion := schema.GroupVersion{Group: s.ID.Group, Version: s.Version}.String()
	return &Object{
		ID:       s.ID,
		Version:  s.Version,
		Position: Position{s.File, s.Line},
		Digest:   s.Digest,
		Skip:     reason,
		body:     mustEncode(map[string]any{"apiVersion": apiVersion, "kind": s.ID.Kind}),
	}
}

// Restore returns the saved object. It keeps the saved Digest, so that the object does not seem to have changed.
func (s Saved) Restore() (*Object, error) {
	var written struct {
		Metadata struct{ Annotations map[string]string }
	}
	parsed, err := Parse(s.File, EscapeControls(s.Manifest))
	if errors.Join(err, json.Unmarshal(s.Manifest, &written)) != nil || len(parsed) != 1 {
		return nil, fmt.Errorf("%s does not parse", s.ID)
	}
	o := parsed[0]
	o.ID, o.Position.Line, o.Digest, o.Substituted = s.ID, s.Line, s.Digest, true
	// Parse has dropped the marks that rendering had added, so take the annotations as they were saved.
	o.Annotations = written.Metadata.Annotations
	return o, nil
}
