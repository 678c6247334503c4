package render

import (
	"crypto/sha256"
	"sync"
	"time"

	"channeld.io/channeld/internal/base/generations"
	"channeld.io/channeld/internal/base/parallel"
	"channeld.io/channeld/internal/render/secrets"
	"channeld.io/channeld/internal/render/variables"
	"channeld.io/channeld/pkg/manifest"
)

// Cache keeps what the last two loads of a source have used. An entry is reused only if its
// inputs are unchanged, so the cache cannot be out of date. The zero value is ready. Use a
// Cache for one load at a time.
type Cache struct {
	parsed        store[parsedKey, parsedFile]
	results       store[string, result]
	variableFiles store[string, *secrets.Decryptions]
	// background holds the renders that are running, which may outlast the load that began them.
	background parallel.Background[string, finishedRender]
	// declared is what the last load has found; see Load.ConfirmVariables.
	declared variables.Declared
}

// SetTimeout makes loads stop waiting for a render that has taken so long. ready is called when such a render ends.
func (c *Cache) SetTimeout(timeout time.Duration, ready func()) {
	c.background.Timeout = timeout
	c.background.Late = func(string) { ready() }
}

// Age begins a new generation of the cache. Call it before each load. A load that has used
// nothing does not count, so the cache survives while the source cannot be read.
func (c *Cache) Age() {
	if c.parsed.used()+c.results.used()+c.variableFiles.used() > 0 {
		c.parsed.age()
		c.results.age()
		c.variableFiles.age()
	}
}

// ForgetVariables drops the objects that the next load would read its variables from.
func (c *Cache) ForgetVariables() { c.declared = variables.Declared{} }

type parsedKey struct {
	name    string
	content [sha256.Size]byte
	// substitutes is set if variables are on, because a file with ${NAME} is then parsed later.
	substitutes bool
}

type parsedFile struct {
	output *Output
	cost   manifest.Cost
}

// Parse returns the output of a single file. It calls parse only if no recent load has seen a file
// with the same name and content. parse fills in the output, and reads YAML with the given reader.
func (l *Load) Parse(name string, data []byte, parse func(*Output, manifest.Reader)) *Output {
	cache, key := &l.options.Cache.parsed, parsedKey{name, sha256.Sum256(data), l.Substitutes()}
	file, cached := cache.get(key)
	if cached {
		l.Usage.AddCost(file.cost)
	} else {
		file.output = &Output{Name: name, Hashes: hashesWith(data, key.content)}
		parse(file.output, l.Usage.Parser(&file.cost))
		file.output.prepareCompletion(nil, file.output.Hashes.Plain)
		// Over the limit, the file's error may be the fault of other files, and must not be kept.
		if !l.Usage.ParsingExhausted() {
			cache.put(key, file)
		}
	}
	l.Usage.AddObjects(len(file.output.Objects))
	return file.output
}

// store is a generations.Map that is safe for concurrent use.
type store[K comparable, V any] struct {
	mu      sync.Mutex
	entries generations.Map[K, V]
}

func (s *store[K, V]) get(key K) (V, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.entries.Get(key)
}

func (s *store[K, V]) put(key K, value V) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.entries.Put(key, value)
}

func (s *store[K, V]) used() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.entries.Used()
}

func (s *store[K, V]) age() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.entries.Age()
}
