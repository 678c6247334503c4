package promises

import (
	"sort"
	"time"
)

// Verb is a subcommand of channeld.
type Verb string

// The subcommands that apply or delete objects.
const (
	Sync      Verb = "sync"
	Run       Verb = "run"
	Rollback  Verb = "rollback"
	Uninstall Verb = "uninstall"
)

// Command is one process of channeld that may apply or delete objects.
type Command struct {
	Verb           Verb
	Started, Ended time.Time
	// Code is the exit code, or -1 if a signal has killed the process.
	Code int
	// Revision is the revision that a sync has printed. It tells the versions of a remote source apart.
	Revision string
	// Snapshots are the versions that the source had while the process ran, oldest first.
	// Only sync and run have a source.
	Snapshots []Snapshot
}

func (c *Command) span() span { return span{c.Started, c.Ended} }

// Snapshot is a version of a command's source. The source was the same at First and at Last,
// and changed at some time between Last and the next snapshot's First.
type Snapshot struct {
	First, Last time.Time
	// Digest covers the source's files, and the command's arguments and environment.
	Digest string
	// Declared returns the objects that the source is known to declare. It lacks the objects of
	// addons that are broken, encrypted or remote, or that depend on the cluster.
	Declared func() map[Object]Declaration
}

// Declaration is what the rules need to know of a manifest.
type Declaration struct {
	// Addon is the value of the object's addon label.
	Addon string
	Hook  bool
	// DeletePolicy is the value of a hook's annotation helm.sh/hook-delete-policy.
	DeletePolicy string
}

// snapshotsAround returns the snapshots from the last one taken before a span to the first one taken after it.
func (c *Command) snapshotsAround(s span) []Snapshot {
	all := c.Snapshots
	first := sort.Search(len(all), func(i int) bool { return all[i].First.After(s.from) }) - 1
	last := sort.Search(len(all), func(i int) bool { return !all[i].Last.Before(s.to) })
	return all[max(first, 0):min(last+1, len(all))]
}
