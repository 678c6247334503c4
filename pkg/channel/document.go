package channel

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"sync"

	"go.yaml.in/yaml/v3"

	"channeld.io/channeld/pkg/manifest"
)

// document is what a file, a URL or a kustomization yields.
type document struct {
	name    string
	objects []*manifest.Object
	err     error
	// kopsHash is the SHA-256 of the trimmed text.
	kopsHash string
	// hollow names the resource files of a kustomization that hold nothing.
	hollow []string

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
	key := cacheKey{name, sha256.Sum256(data)}
	entry, cached := l.Cache.get(key)
	if !cached {
		trimmed := sha256.Sum256(bytes.TrimSpace(data))
		d := &document{name: name, kopsHash: hex.EncodeToString(trimmed[:])}
		if !d.sniffChannel(data) {
			d.objects, d.err = manifest.Parse(name, data)
		}
		entry.document = d
		l.Cache.put(key, entry)
	}
	l.objects.Add(int64(len(entry.objects)))
	return entry.document
}
