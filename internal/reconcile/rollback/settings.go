package rollback

import (
	"cmp"
	"time"

	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/pkg/channel"
)

// TrialLength returns how long an addon's content must stay healthy to be good, or zero if the addon is never rolled
// back. If nobody asks for rollback any more, the good content's setting still holds for the next content, because
// a bad commit may have lost the setting too. state may be nil.
func TrialLength(addon *channel.Addon, byDefault time.Duration, state *record.Rollback) (_ time.Duration, asked bool) {
	if addon.Rollback.After != nil || byDefault > 0 || state == nil || len(state.Good) == 0 {
		return *cmp.Or(addon.Rollback.After, &byDefault), true
	}
	return state.After, false
}

func withSettings(r record.Rollback, addon *channel.Addon, byDefault time.Duration) record.Rollback {
	after, asked := TrialLength(addon, byDefault, &r)
	r.After, r.Migrates = after, addon.Rollback.Migrates
	// A sync without the flag must write nothing if the content is the same.
	r.Unasked = !asked && (r.Unasked || r.Latest().Content != addon.Content)
	return r
}

// objection says why a bad content is not rolled back without a person, or returns "".
func objection(r *record.Rollback) string {
	switch {
	case r.Migrates != nil && *r.Migrates:
		return "it says migrates: true"
	case r.Migrates == nil && r.Trial.Migration != "":
		return r.Trial.Migration + ", and so may have migrated data"
	}
	return ""
}
