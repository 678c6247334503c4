package record

import "time"

const (
	// bytesPerSecond is how fast news that can wait may rewrite the record. Each write stores the whole record in
	// etcd again, and a large channel's record has up to a megabyte.
	bytesPerSecond = 32 << 10
	// burst is for how long an idle record saves up its allowance.
	burst = 8 * time.Second
	// longestRest bounds how long any news waits.
	longestRest = 10 * time.Second
)

// restAfter returns when the record may be written again for news that can wait, after a write of some size.
func restAfter(previous time.Time, size int, now time.Time) time.Time {
	rest := max(previous.Sub(now), -burst) + time.Duration(size)*time.Second/bytesPerSecond
	return now.Add(min(rest, longestRest))
}

// RestsUntil returns the time before which news that can wait should not be saved.
func (s *Store) RestsUntil() time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.restsUntil
}
