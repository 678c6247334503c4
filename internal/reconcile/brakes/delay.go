package brakes

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"channeld.io/channeld/pkg/manifest"
	"channeld.io/channeld/pkg/pruner"
)

// Delay is the state of the prune delay, which lets a source finish changing.
type Delay struct {
	// Since is when the source last gave reason to think that it has not.
	Since time.Time
	// Missing are the objects that had left it by then.
	Missing map[types.UID]manifest.ID

	digest string
	// incomplete is set if the source looked incomplete.
	incomplete bool
}

// Next returns the state after another look. judged are the guards' verdicts, and
// edited is when the source was last edited in place.
func (d Delay) Next(f *Facts, judged []pruner.Verdict, edited time.Time) Delay {
	next := Delay{Since: d.Since, Missing: map[types.UID]manifest.ID{}, digest: f.Desired.Channel.Digest}
	restart := false
	for _, v := range judged {
		if v.Decision.Due() || v.Decision == pruner.Held {
			next.Missing[v.UID] = v.ID
			_, known := d.Missing[v.UID]
			restart = restart || !known
		}
	}
	// A source that is being filled again is as unfinished as one that is being emptied.
	for _, id := range d.Missing {
		restart = restart || f.Desired.Manifests[id] != nil
	}
	next.incomplete = looksIncomplete(f, judged)
	restart = restart || d.incomplete && (!next.incomplete || d.digest != next.digest)

	if restart {
		next.Since = f.Now
	} else if edited.After(d.Since) {
		next.Since = edited
	}
	return next
}

func looksIncomplete(f *Facts, judged []pruner.Verdict) bool {
	s := newSituation(f, judged)
	for _, c := range s.due {
		for _, check := range []func(*situation, pruner.Candidate) Hold{emptySource, newSource, emptyFile, brokenAddon, mass} {
			if check(s, c).Reason != "" {
				return true
			}
		}
	}
	return f.SourceErr != nil
}
