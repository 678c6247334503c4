// Package inputs records everything that a render reads: files, remote content, variables and
// answers from the cluster. While all of these stay the same, the render's result can be reused,
// even if the result is an error.
package inputs

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"slices"

	"channeld.io/channeld/internal/base/parallel"
	"channeld.io/channeld/internal/render/files"
	"channeld.io/channeld/internal/render/remote"
	"channeld.io/channeld/internal/render/variables"
	"channeld.io/channeld/pkg/manifest"
)

// Providers is everything that the renders of one load can read from.
type Providers struct {
	Files   *files.Reader
	Remotes *remote.Fetcher
	// Variables is nil if substitution is off.
	Variables *variables.Environment
	// DefaultNamespace returns the namespace of a chart that names none.
	DefaultNamespace func(context.Context) (string, error)
}

// Condition reports whether a later load would get the same answer to one question.
type Condition func(context.Context, Providers) bool

// Record holds the inputs of one render. Paths are relative to the render's directory.
type Record struct {
	// given is a digest of the inputs that the render was handed and did not read by itself.
	given string
	// targets holds where each path led that the render asked for.
	targets map[string]target
	// contents holds the digest of each file that was read.
	contents map[string][sha256.Size]byte
	// listings holds the names in each directory that was listed.
	listings map[string][]string
	// conditions holds the questions about variables and about the cluster.
	conditions map[string]Condition
	// remotes is keyed by address. The revision of a remote tree covers all files in the tree.
	remotes map[string]usedRemote
}

type usedRemote struct {
	need     remote.Need
	revision string
}

// target is where a path leads. It is the zero value for a path that leads nowhere.
type target struct {
	path  string
	isDir bool
}

func targetOf(dir, found files.Place, err error) target {
	if err != nil {
		return target{}
	}
	return target{dir.PathTo(found.Real), found.Mode.IsDir()}
}

// Given returns the digest that was passed to NewTracker.
func (r *Record) Given() string { return r.given }

// HasRemotes reports whether StillTrue may have to wait for a download.
func (r *Record) HasRemotes() bool { return len(r.remotes) > 0 }

// StillTrue reports whether a render in dir would read the same inputs now.
func (r *Record) StillTrue(ctx context.Context, now Providers, dir files.Place) bool {
	unchanged := parallel.Map(slices.Collect(maps.Values(r.remotes)), remote.AtOnce, func(used usedRemote) bool {
		return now.Remotes.Get(ctx, used.need).Revision() == used.revision
	})
	if slices.Contains(unchanged, false) {
		return false
	}
	for _, holds := range r.conditions {
		if !holds(ctx, now) {
			return false
		}
	}
	return r.sameFiles(now.Files, dir)
}

func (r *Record) sameFiles(reader *files.Reader, dir files.Place) bool {
	for name, before := range r.targets {
		at, err := reader.Enter(dir, name)
		if targetOf(dir, at, err) != before {
			return false
		}
	}
	for name, before := range r.listings {
		at, err := reader.Enter(dir, name)
		if err != nil {
			return false
		}
		if names, err := reader.Names(at); err != nil || !slices.Equal(names, before) {
			return false
		}
	}
	for name, before := range r.contents {
		file, err := reader.Enter(dir, name)
		if err != nil {
			return false
		}
		if data, err := reader.Read(file); err != nil || sha256.Sum256(data) != before {
			return false
		}
	}
	return true
}

// WrittenDigest covers the files as they are written in the source, with their ciphertext, their
// templates and their ${NAME}. It is the same for every cluster and reveals no sensitive value.
func (r *Record) WrittenDigest() string {
	parts := []string{r.given}
	for _, name := range slices.Sorted(maps.Keys(r.contents)) {
		content := r.contents[name]
		parts = append(parts, name, hex.EncodeToString(content[:]))
	}
	var revisions []string
	for _, used := range r.remotes {
		revisions = append(revisions, used.revision)
	}
	slices.Sort(revisions)
	return manifest.Hash(append(parts, revisions...)...)
}
