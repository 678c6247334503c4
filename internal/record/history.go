package record

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"channeld.io/channeld/pkg/manifest"
)

// BrakeHistory is what the brakes must remember, since the evidence is gone once
// a revision has been applied. Objects are named by their ShortUID.
type BrakeHistory struct {
	// Disjoint has a group for each time that a source declared none of the live objects. The group holds the objects
	// that were live at that time.
	Disjoint [][]string `json:"disjoint,omitempty"`
	// Unrecorded are the objects that were found with the channel's marks, in a place that the record did not know.
	Unrecorded []string `json:"unrecorded,omitempty"`
	// Unswept are the kinds that could not be listed when the record was rebuilt.
	Unswept []string `json:"unswept,omitempty"`
	// Baseline is the channel's size when a mass delete was first asked for.
	Baseline int `json:"baseline,omitempty"`
	// Peaks are the sizes from which the channel has shrunk in the last hour, the largest first.
	Peaks []Peak `json:"peaks,omitempty"`
	// Replacements holds, for each workload that has left the source, the workloads that arrived in its place.
	Replacements map[string][]manifest.ID `json:"replacements,omitempty"`
	// EmptyFiles are digests of the names of the files that are known to yield no object.
	EmptyFiles []string `json:"emptyFiles,omitempty"`
}

// Peak is a size that the channel had until a time.
type Peak struct {
	Size  int       `json:"size"`
	Until time.Time `json:"until"`
	// Holding is set while the peak holds deletes. Such a peak does not expire.
	Holding bool `json:"holding,omitempty"`
}

// IsZero reports whether there is nothing to remember.
func (h BrakeHistory) IsZero() bool {
	lists := len(h.Disjoint) + len(h.Unrecorded) + len(h.Unswept) + len(h.Peaks) + len(h.EmptyFiles)
	return lists+len(h.Replacements)+h.Baseline == 0
}

// ShortUID is how the record names an object. A collision only makes channeld
// apply one object more, or hold one delete more.
func ShortUID(uid types.UID) string {
	return string(uid[:min(len(uid), 8)])
}
