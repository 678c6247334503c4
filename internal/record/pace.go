package record

import "time"

const (
	// bytesPerSecond limits how fast changes that are not urgent may rewrite the record. Each write stores the whole
	// record in etcd again, and a large channel's record has up to a megabyte.
	bytesPerSecond = 32 << 10
	// burst is for how long an idle record saves up its allowance.
	burst = 8 * time.Second
	// longestRest is the longest time for which a change waits to be saved.
	longestRest = 10 * time.Second
)

// restAfter returns when a change that is not urgent may next be saved, after a write of size bytes.
func restAfter(previous time.Time, size int, now time.Time) time.Time {
	rest := max(previous.Sub(now), -burst) + time.Duration(size)*time.Second/bytesPerSecond
	return now.Add(min(rest, longestRest))
}

// RestsUntil returns the time before which changes that are not urgent should not be saved.
func (s *Store) RestsUntil() time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.restsUntil
}
