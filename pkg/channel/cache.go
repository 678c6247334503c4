package channel

import (
	"crypto/sha256"
	"sync"
)

// Cache remembers what files parsed to, by their content, so it cannot be out
// of date. It keeps what the last two loads used. The zero value is ready; use
// it for one load at a time.
type Cache struct {
	mu                sync.Mutex
	current, previous map[cacheKey]cacheEntry
}

type digest = [sha256.Size]byte

type cacheKey struct {
	name    string
	content digest
}

type cacheEntry struct {
	*document
	// inputs are the files that a kustomization read, by their path from its directory.
	inputs map[string]digest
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
		if entry, found = c.previous[key]; found {
			c.current[key] = entry
		}
	}
	return entry, found
}

func (c *Cache) put(key cacheKey, entry cacheEntry) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.current[key] = entry
}
