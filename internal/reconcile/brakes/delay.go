package brakes

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"channeld.io/channeld/pkg/manifest"
	"channeld.io/channeld/pkg/pruner"
)

// Delay is the state of the prune delay, which lets a source finish changing. Each leftover has its own delay, so a
// source that keeps changing cannot postpone a delete for ever. All delays start again only on a sign that the source
// is incomplete.
type Delay struct {
	// Missing are the leftovers that may be deleted some day.
	Missing map[types.UID]Absence

	digest string
	// incomplete is set if the source looked incomplete.
	incomplete bool
}

// Absence is an object that has left the source.
type Absence struct {
	ID manifest.ID
	// Since is when the object's delay began.
	Since time.Time
}

// Next returns the state for another prune. judged are the guards' verdicts, and edited is when the source was last
// edited in place.
func (d Delay) Next(f *Facts, judged []pruner.Verdict, edited time.Time) Delay {
	next := Delay{Missing: map[types.UID]Absence{}, digest: f.Desired.Channel.Digest}
	next.incomplete = looksIncomplete(f, judged)
	restart := d.incomplete && (!next.incomplete || d.digest != next.digest)
	// A source that is being filled again is as unfinished as a source that is being emptied.
	for _, absence := range d.Missing {
		restart = restart || f.Desired.Manifests[absence.ID] != nil
	}
	for _, v := range judged {
		if !v.Decision.Due() && v.Decision != pruner.Held {
			continue
		}
		absence, known := d.Missing[v.UID]
		if !known || restart {
			absence = Absence{v.ID, f.Now}
		} else if edited.After(absence.Since) {
			absence.Since = edited
		}
		next.Missing[v.UID] = absence
	}
	return next
}

func looksIncomplete(f *Facts, judged []pruner.Verdict) bool {
	s := newSituation(f, judged)
	for _, c := range s.due {
		checks := []func(*situation, pruner.Candidate) Hold{emptySource, newSource, emptyFile, brokenAddon, mass}
		for _, check := range checks {
			if check(s, c).Reason != "" {
				return true
			}
		}
	}
	return f.SourceErr != nil
}
