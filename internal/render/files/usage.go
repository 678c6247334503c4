package files

import (
	"fmt"
	"sync/atomic"

	"channeld.io/channeld/internal/source/filetree"
	"channeld.io/channeld/pkg/manifest"
)

// MaxObjects is the limit on the objects of a source.
const MaxObjects = 50_000

var errTooManyObjects = fmt.Errorf("the source has more than the limit of %d objects", MaxObjects)

// Usage counts how much of each limit on a source one load has used. The zero value is
// ready, and a Usage is safe for concurrent use.
type Usage struct {
	bytes, objects, entries atomic.Int64
	parsing                 manifest.Budget
}

// AddBytes counts bytes that were read or downloaded.
func (u *Usage) AddBytes(count int) { u.bytes.Add(int64(count)) }

// AddObjects counts objects that were parsed, built or taken from the cache.
func (u *Usage) AddObjects(count int) { u.objects.Add(int64(count)) }

// AddEntries counts entries of a directory. It returns an error if there are now too many.
func (u *Usage) AddEntries(count int) error {
	if u.entries.Add(int64(count)) > filetree.MaxEntries {
		return u.Err()
	}
	return nil
}

// Parser returns a manifest.Reader whose work counts towards the limits on parsing. The
// work is also added to cost, so that AddCost can count it again for a cached result.
func (u *Usage) Parser(cost *manifest.Cost) manifest.Reader {
	return manifest.Reader{Spend: func(more manifest.Cost) error {
		cost.Values += more.Values
		cost.Expansion += more.Expansion
		return u.parsing.Spend(more)
	}}
}

// AddCost counts the parsing of a result that comes from the cache. Otherwise a source
// that loads now could be over the limit after a restart.
func (u *Usage) AddCost(cost manifest.Cost) {
	_ = u.parsing.Spend(cost) // Err reports the error, and then the whole load fails.
}

// ParsingExhausted reports whether the load is over a limit on parsing.
func (u *Usage) ParsingExhausted() bool { return u.parsing.Err() != nil }

// Err returns an error if the load is over any limit.
func (u *Usage) Err() error {
	switch {
	case u.bytes.Load() > filetree.MaxSourceSize:
		return filetree.ErrSourceTooLarge
	case u.objects.Load() > MaxObjects:
		return errTooManyObjects
	case u.entries.Load() > filetree.MaxEntries:
		return filetree.ErrTooManyEntries
	}
	return u.parsing.Err()
}
