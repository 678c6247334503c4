// Package generations is a cache that forgets the entries which are no longer used.
package generations

import "iter"

// Map keeps the entries that were used in the current generation or in the one before it.
// The zero value is ready. A Map is not safe for concurrent use.
type Map[K comparable, V any] struct {
	current, previous map[K]V
}

// Get returns the entry with a key, and counts the entry as used.
func (m *Map[K, V]) Get(key K) (value V, found bool) {
	if value, found = m.current[key]; found {
		return value, true
	}
	if value, found = m.previous[key]; found {
		m.Put(key, value)
	}
	return value, found
}

// Put adds or replaces an entry.
func (m *Map[K, V]) Put(key K, value V) {
	if m.current == nil {
		m.current = map[K]V{}
	}
	m.current[key] = value
	delete(m.previous, key)
}

// Used returns how many entries have been used in the current generation.
func (m *Map[K, V]) Used() int { return len(m.current) }

// Age begins a new generation. It forgets the entries that were not used in the generation that ends, and returns
// them.
func (m *Map[K, V]) Age() (forgotten map[K]V) {
	forgotten = m.previous
	m.previous, m.current = m.current, nil
	return forgotten
}

// Values yields every entry, without counting any as used.
func (m *Map[K, V]) Values() iter.Seq[V] {
	return func(yield func(V) bool) {
		for _, entries := range []map[K]V{m.current, m.previous} {
			for _, value := range entries {
				if !yield(value) {
					return
				}
			}
		}
	}
}
