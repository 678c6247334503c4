package channel

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"

	"channeld.io/channeld/internal/base/parallel"
	"channeld.io/channeld/pkg/manifest"
)

// inputs is all that a render has learnt, with files by their paths from its
// directory. While that stays true, so does its result, be it an error.
type inputs struct {
	// given stands for what the render was handed, and did not read by itself.
	given string
	// lookups holds where each path led that was asked for.
	lookups map[string]lookup
	// contents holds the files that were read, and listings the directories.
	contents map[string]digest
	listings map[string][]string
	// conditions are what it has learnt of variables and of the cluster.
	conditions map[string]condition
	// remotes are by the keys of their addresses. The revision of one stands for all its files.
	remotes map[string]usedRemote

	// The next render of the document reuses what has not changed of these.
	decrypted map[digest]decryption
	charts    map[manifest.ReleaseKey]*renderedChart
}

type usedRemote struct {
	need     Need
	revision string
}

// condition reports whether an answer is still the same.
type condition func(context.Context, *loader) bool

func newInputs(given string) *inputs {
	return &inputs{
		given:      given,
		lookups:    map[string]lookup{},
		contents:   map[string]digest{},
		listings:   map[string][]string{},
		conditions: map[string]condition{},
		remotes:    map[string]usedRemote{},
		decrypted:  map[digest]decryption{},
		charts:     map[manifest.ReleaseKey]*renderedChart{},
	}
}

// lookup is the zero value for a path that leads nowhere.
type lookup struct {
	target string
	isDir  bool
}

func lookupOf(dir, found place, err error) lookup {
	if err != nil {
		return lookup{}
	}
	return lookup{relativePath(dir, found.real), found.mode.IsDir()}
}

// relativePath is the same in each of git-sync's work trees.
func relativePath(dir place, target string) string {
	relative, _ := filepath.Rel(filepath.Join("/", dir.real), filepath.Join("/", target)) // two absolute paths always have one
	return relative
}

func (in *inputs) stillTrue(ctx context.Context, l *loader, dir place) bool {
	unchanged := parallel.Map(slices.Collect(maps.Values(in.remotes)), fetchesAtOnce, func(used usedRemote) bool {
		return l.fetch(ctx, used.need).revision() == used.revision
	})
	if slices.Contains(unchanged, false) {
		return false
	}
	for _, holds := range in.conditions {
		if !holds(ctx, l) {
			return false
		}
	}
	for name, before := range in.lookups {
		at, err := l.enter(dir, name)
		if lookupOf(dir, at, err) != before {
			return false
		}
	}
	for name, before := range in.listings {
		at, err := l.enter(dir, name)
		if err != nil {
			return false
		}
		if now, err := l.names(at); err != nil || !slices.Equal(now, before) {
			return false
		}
	}
	for name, content := range in.contents {
		file, err := l.enter(dir, name)
		if err != nil {
			return false
		}
		if data, err := l.read(file); err != nil || sha256.Sum256(data) != content {
			return false
		}
	}
	return true
}

func (l *loader) names(dir place) ([]string, error) {
	entries, err := fs.ReadDir(l.fsys, dir.real)
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	return names, bare(err)
}

// written is a digest of the files as the source has them: ciphertext, templates and ${NAME}.
func (in *inputs) written() string {
	parts := []string{in.given}
	for _, name := range slices.Sorted(maps.Keys(in.contents)) {
		content := in.contents[name]
		parts = append(parts, name, hex.EncodeToString(content[:]))
	}
	var revisions []string
	for _, used := range in.remotes {
		revisions = append(revisions, used.revision)
	}
	slices.Sort(revisions)
	return manifest.Hash(append(parts, revisions...)...)
}
