package channel

import (
	"crypto/sha256"
	"sync"
	"time"

	"channeld.io/channeld/internal/base/parallel"
)

// Cache remembers what files parsed to, by their content, so it cannot be out
// of date. It keeps what the last two loads used. The zero value is ready; use
// it for one load at a time.
type Cache struct {
	mu                sync.Mutex
	current, previous map[cacheKey]cacheEntry
	renders           parallel.Background[string, rendered]
	// declared is what the last load found of the objects that its variables depend on.
	declared declared
}

// SetTimeout makes loads stop waiting for a kustomization, a chart or a decryption
// that has taken so long. Its addon is then Loading, and ready is called when to load again.
func (c *Cache) SetTimeout(patience time.Duration, ready func()) {
	c.renders.Timeout = patience
	c.renders.Late = func(string) { ready() }
}

type digest = [sha256.Size]byte

type cacheKey struct {
	name    string
	content digest
	// substituted is set if variables are on.
	substituted bool
}

type cacheEntry struct {
	*document
	// inputs is nil for a file that has only been parsed.
	inputs *inputs
	// transient is set if the same inputs may do better next time.
	transient bool
}

func (c *Cache) age() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.current) > 0 {
		c.previous = c.current
	}
	c.current = map[cacheKey]cacheEntry{}
}

func (c *Cache) get(key cacheKey) (cacheEntry, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	entry, found := c.current[key]
	if !found {
		entry, found = c.previous[key]
	}
	if found {
		c.current[key] = entry
	}
	return entry, found
}

func (c *Cache) put(key cacheKey, entry cacheEntry) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.current[key] = entry
}
