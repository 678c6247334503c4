package record

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
)

// ErrReplaced refuses to save a draft over a record that somebody else has written since the draft was opened.
var ErrReplaced = errors.New("somebody else has replaced it, so it is read again first")

// Draft is the record as it is to be saved. It is safe for concurrent use, and no request is made while it is locked.
//
// Each part of the state has one writer. An addon's worker writes that addon's rollback, releases and Jobs. The prune
// writes what the brakes remember. The channel writes the rest.
type Draft struct {
	store *Store
	// generation is the store's generation at the time when the draft was opened.
	generation int64

	editing sync.Mutex
	state   atomic.Pointer[State]
}

// Open begins a draft from the stored record. The draft is empty if the record is missing or damaged.
func (s *Store) Open(ctx context.Context) (draft *Draft, found bool, err error) {
	s.busy.Lock()
	defer s.busy.Unlock()
	if err := s.read(ctx); err != nil {
		return nil, false, err
	}
	draft = &Draft{store: s, generation: s.generation.Load()}
	draft.state.Store(cmp.Or(s.data.state, &State{Addons: map[string]*Addon{}}))
	return draft, s.data.state != nil, nil
}

// State returns the draft as it is now. The result never changes, and the caller must not change it.
func (d *Draft) State() *State { return d.state.Load() }

// Edit calls change with a shallow copy of the state, which then becomes the draft. States share their maps and
// entries, so change must replace a map or an entry and never write to it. The setters of State do so.
func (d *Draft) Edit(change func(*State)) {
	d.editing.Lock()
	defer d.editing.Unlock()
	next := *d.State()
	change(&next)
	d.state.Store(&next)
}

// Replaced reports whether somebody else has written the record since the draft was opened. Such a draft can never
// be saved.
func (d *Draft) Replaced() bool { return d.generation != d.store.generation.Load() }

// Save writes the draft, unless it equals the stored record. suffices is optional: if it returns true for the stored
// state, which may be nil, Save writes nothing. Callers that arrive during a write share the next write.
//
// Save touches only the ConfigMap's data, so it never races with a control.
func (d *Draft) Save(ctx context.Context, suffices func(stored *State) bool) error {
	s := d.store
	begunBefore := s.saves.Load()
	s.busy.Lock()
	defer s.busy.Unlock()
	switch {
	case d.Replaced():
		return fmt.Errorf("writing the record: %w", ErrReplaced)
	case suffices != nil && suffices(s.data.state):
		return nil
	case s.saves.Load() == begunBefore:
		s.saves.Add(1)
		s.saveErr = d.write(ctx)
	}
	return s.saveErr
}

func (d *Draft) write(ctx context.Context) error {
	// A write that has failed may still have reached the server, or may have conflicted with another writer.
	if d.store.data.unanswered != nil {
		if err := d.store.fetch(ctx); err != nil {
			return err
		}
	}
	if d.Replaced() {
		return fmt.Errorf("writing the record: %w", ErrReplaced)
	}
	return d.store.write(ctx, *d.State())
}
