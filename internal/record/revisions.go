package record

import (
	"fmt"
	"strings"
	"time"
)

// The bounds on State.History.
const (
	MaxRevisions         = 20
	MaxAddonsPerRevision = 12
	MaxObjectsPerAddon   = 4
)

// Revision is an entry of the history: a revision of the source that has changed or broken something.
type Revision struct {
	ID     string        `json:"revision"`
	Time   time.Time     `json:"time"`
	Addons []AddonChange `json:"addons"`
	// Omitted counts the addons for which there is no room.
	Omitted int `json:"omitted,omitempty"`
}

// AddonChange is what a revision has done to an addon.
type AddonChange struct {
	Name string `json:"name"`
	// Content is the beginning of the addon's content digest, or says that the addon was broken or had left.
	Content string `json:"content"`
	Created int    `json:"created,omitempty"`
	Updated int    `json:"updated,omitempty"`
	Deleted int    `json:"deleted,omitempty"`
	// Objects names some of the objects that were created, updated or deleted.
	Objects []string `json:"objects,omitempty"`
	// State is the last phase that the addon had with this content. Cause explains a bad phase.
	State Phase  `json:"state"`
	Cause string `json:"cause,omitempty"`
}

// Summary returns a text such as "1 created, 2 updated: ConfigMap a/b, …".
func (c AddonChange) Summary() string {
	var counts []string
	for i, count := range []int{c.Created, c.Updated, c.Deleted} {
		if count > 0 {
			counts = append(counts, fmt.Sprint(count, " ", []string{"created", "updated", "deleted"}[i]))
		}
	}
	if len(counts) == 0 {
		return "none"
	}
	text := strings.Join(counts, ", ") + ": " + strings.Join(c.Objects, ", ")
	if len(c.Objects) == MaxObjectsPerAddon && c.Created+c.Updated+c.Deleted > MaxObjectsPerAddon {
		text += ", …"
	}
	return text
}
