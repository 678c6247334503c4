package spec

import (
	"errors"
	"fmt"
	"strconv"
	"time"

	"channeld.io/channeld/pkg/manifest"
)

// Rollback holds an addon's settings for automatic rollback. A field is nil if the source does not set it.
type Rollback struct {
	// After is how long new content must stay healthy to count as good. Zero turns rollback off.
	After *time.Duration
	// Migrates says whether new content may change data so that the old content cannot read it.
	Migrates *bool
}

// String is part of Settings.Fingerprint, so its format must not change.
func (r Rollback) String() string {
	text := ""
	if r.After != nil {
		text = r.After.String()
	}
	if r.Migrates != nil {
		text += " " + strconv.FormatBool(*r.Migrates)
	}
	return text
}

// Take adds the values of the two rollback annotations from one place in the source. An empty
// value is ignored. Take fails if an earlier place has given a different value.
func (r *Rollback) Take(after, migrates string) error {
	if after != "" {
		wait, err := manifest.ParseRollbackAfter(after)
		switch {
		case err != nil:
			return err
		case r.After != nil && *r.After != wait:
			return fmt.Errorf("the addon is rolled back after both %s and %s: keep one", *r.After, wait)
		}
		r.After = &wait
	}
	if migrates != "" {
		switch {
		case migrates != "true" && migrates != "false":
			return fmt.Errorf("migrates is %q: use true or false", migrates)
		case r.Migrates != nil && *r.Migrates != (migrates == "true"):
			return errors.New("the addon has both migrates: true and migrates: false: keep one")
		}
		r.Migrates = new(migrates == "true")
	}
	return nil
}
