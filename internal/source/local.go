package source

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"time"

	"channeld.io/channeld/pkg/channel"
)

const (
	// A file that is open for writing is not read for writerWindow after its last
	// write, and counts as Unfinished until writerGivenUp.
	writerWindow  = 5 * time.Second
	writerGivenUp = time.Hour
	// patience is how long a read tries to catch the source at rest.
	patience = writerWindow + time.Second
)

// readLocal reads, then checks that nothing it read has moved, until both succeed.
func (s *Source) readLocal(ctx context.Context) *Snapshot {
	deadline := time.Now().Add(patience)
	for pause := time.Millisecond; ; pause = min(2*pause, quiet) {
		snapshot := s.attempt(ctx)
		moved := snapshot.seen.moved()
		if moved == "" {
			return snapshot
		}
		if time.Now().After(deadline) || !sleep(ctx, pause) {
			return &Snapshot{Err: fmt.Errorf("%s keeps changing while it is read", moved), Found: true, seen: snapshot.seen}
		}
	}
}

func (s *Source) attempt(ctx context.Context) *Snapshot {
	seen := newWitness()
	snapshot := &Snapshot{seen: seen}
	snapshot.Channel, snapshot.Err = channel.Load(ctx, seen, path.Join(".", s.path), s.options)
	snapshot.Revision, snapshot.Unfinished = seen.commit(), seen.unfinished
	_, err := os.Stat(s.path)
	snapshot.Found = err == nil
	if errors.Is(err, fs.ErrNotExist) && snapshot.Err != nil {
		snapshot.Err = fmt.Errorf("the source %s does not exist", s.path)
	}
	return snapshot
}

// sleep reports whether the time passed before ctx ended.
func sleep(ctx context.Context, duration time.Duration) bool {
	select {
	case <-time.After(duration):
		return true
	case <-ctx.Done():
		return false
	}
}
