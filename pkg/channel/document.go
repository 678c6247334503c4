package channel

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"sync"

	"go.yaml.in/yaml/v3"

	"channeld.io/channeld/internal/render/variables/substitute"
	"channeld.io/channeld/pkg/channel/spec"
	"channeld.io/channeld/pkg/manifest"
)

// document is what a file, a URL or a kustomization yields.
type document struct {
	name    string
	objects []*manifest.Object
	err     error
	notices []string
	// hashes is empty for a kustomization, and for what could not be read.
	hashes hashes
	// built is set for a kustomization or a chart, and emptyFiles names its resource files that hold nothing.
	built      bool
	emptyFiles []string
	// loading is set if this is what the last load had, in place of what takes too long.
	loading bool
	// unpinned is set for a URL whose content no hash vouches for.
	unpinned bool

	cost manifest.Cost
	// ciphertext is set for a manifest that has yet to be decrypted.
	ciphertext []byte
	// templates have yet to become objects, which is a part of the completion.
	templates  []template
	completion *completion
	releases   []spec.Release
	// remotes are the remote inputs that it was made from.
	remotes  []Need
	settings settings
	// parts are those of a split overlay, and addon is the name of one.
	parts []*document
	addon string

	// isChannel is set for a channel file, also a broken one; root is its syntax tree.
	isChannel bool
	root      *yaml.Node
}

func failed(name string, err error) *document {
	return &document{name: name, err: fmt.Errorf("%s: %w", name, err)}
}

// file reads and parses a file, once per load.
func (l *loader) file(file place) *document {
	l.mu.Lock()
	if l.files[file] == nil {
		l.files[file] = sync.OnceValue(func() *document {
			data, err := l.read(file)
			if err != nil {
				return failed(file.shown, err)
			}
			return l.parse(file.shown, data)
		})
	}
	load := l.files[file]
	l.mu.Unlock()
	return load()
}

func (l *loader) parse(name string, data []byte) *document {
	key := cacheKey{name, sha256.Sum256(data), l.Variables != nil}
	entry, cached := l.Cache.get(key)
	if !cached {
		d := &document{name: name, hashes: hashesOf(data, key.content)}
		if !d.sniffChannel(l.reader(&d.cost), data) {
			l.parseManifest(d, data)
		}
		entry.document = d
		if l.budget.Err() == nil { // else its error may be the fault of other files
			l.Cache.put(key, entry)
		}
	} else {
		_ = l.budget.Spend(entry.cost) // the load as a whole fails
	}
	l.objects.Add(int64(len(entry.objects)))
	return entry.document
}

func (l *loader) parseManifest(d *document, data []byte) {
	if l.Variables != nil {
		text, _ := manifest.Text(data) // what is no text is refused below
		if substitute.Needed(text) && manifest.Encryption(d.name, text) == "" {
			d.templates = []template{{file: d.name, text: text}}
			d.prepareCompletion(nil, d.hashes.plain)
			return
		}
	}
	d.objects, d.err = l.reader(&d.cost).Parse(d.name, data)
	if errors.Is(d.err, manifest.ErrEncrypted) {
		d.ciphertext = data
	}
}

// size returns how many objects the document and its parts have so far.
func (d *document) size() int {
	size := len(d.objects)
	for _, part := range d.parts {
		size += part.size()
	}
	return size
}

func (d *document) failed() bool {
	return d.err != nil || slices.ContainsFunc(d.parts, (*document).failed)
}

// reader charges what it reads to the source's budget, and also adds it to cost,
// so that a cached document can be charged again.
func (l *loader) reader(cost *manifest.Cost) manifest.Reader {
	return manifest.Reader{Spend: func(more manifest.Cost) error {
		cost.Values += more.Values
		cost.Expansion += more.Expansion
		return l.budget.Spend(more)
	}}
}

// standIn returns the last document of a name, if there is one, marked as loading.
func (l *loader) standIn(name string, last *document) *document {
	if last == nil {
		return &document{name: name, loading: true, err: fmt.Errorf("%s: %w", name, spec.ErrStillLoading)}
	}
	l.objects.Add(int64(last.size()))
	stale := *last
	stale.loading = true
	return &stale
}
