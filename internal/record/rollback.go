package record

import (
	"slices"
	"time"
)

// Rollback is what is known of an addon's good and bad contents. It is replaced, never changed.
type Rollback struct {
	// After and Migrates are the settings that the source last had. They are used while the source cannot be read.
	After    time.Duration `json:"after"`
	Migrates *bool         `json:"migrates,omitempty"`
	// Unasked is set if the source and the flags no longer ask for rollback. Rollback then stays on only until the next
	// content is good.
	Unasked bool `json:"unasked,omitempty"`
	// Good are the last two contents that have stayed healthy, the latest first.
	Good []Kept `json:"good,omitempty"`
	// Trial is the content that has been applied after the latest good content, or nil.
	Trial *Trial `json:"trial,omitempty"`
	// Back is set while a good content overrides the source's content.
	Back *Back `json:"back,omitempty"`
}

// Kept names a content whose objects are in Secrets beside the record.
type Kept struct {
	// Content is the digest that Addon.Content holds. Revision is the first revision that had this content.
	Content  string `json:"content"`
	Revision string `json:"revision"`
	// Digest is the digest of the stored bytes. Parts is the number of Secrets that hold them.
	Digest string `json:"digest"`
	Parts  int    `json:"parts"`
}

// Trial is a content that is not good yet.
type Trial struct {
	Kept
	HealthySince time.Time `json:"healthySince,omitzero"`
	// Migration says how this content, or another content since the last good content, may have migrated data.
	Migration string `json:"migration,omitempty"`
	// Failed are the contents that have been rolled back since the last good content.
	Failed []string `json:"failed,omitempty"`
}

// Back is a rollback that is in force.
type Back struct {
	To Kept `json:"to"`
	// From is the source's content that was rolled back. FromRevision is the source's revision at that time.
	From         string `json:"from"`
	FromRevision string `json:"fromRevision"`
	Cause        string `json:"cause"`
}

// Contents returns all kept contents, the latest first. r may be nil.
func (r *Rollback) Contents() []Kept {
	switch {
	case r == nil:
		return nil
	case r.Trial == nil:
		return r.Good
	}
	return append([]Kept{r.Trial.Kept}, r.Good...)
}

// Latest returns the last content that was applied from the source, or the zero value.
func (r *Rollback) Latest() Kept {
	if contents := r.Contents(); len(contents) > 0 {
		return contents[0]
	}
	return Kept{}
}

// IsBack reports whether the addon is rolled back. r may be nil.
func (r *Rollback) IsBack() bool { return r != nil && r.Back != nil }

// OnTrial reports whether the cluster has a content that is not good yet. r may be nil.
func (r *Rollback) OnTrial() bool { return r != nil && r.Trial != nil && r.Back == nil }

// Previous returns the good content that came before the content that the cluster has now.
func (r *Rollback) Previous() (Kept, bool) {
	contents, next := r.Contents(), 1
	if r.IsBack() {
		next += slices.Index(contents, r.Back.To)
	}
	if next >= len(contents) {
		return Kept{}, false
	}
	return contents[next], true
}
