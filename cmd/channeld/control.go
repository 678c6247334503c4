package main

import (
	"context"
	"time"

	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/pkg/manifest"
)

// record returns the channel's record, which must exist.
func (a *app) record(ctx context.Context) (*record.Store, *record.State, error) {
	store, err := a.store(ctx)
	if err != nil {
		return nil, nil, err
	}
	state, err := store.Require(ctx)
	return store, state, err
}

// recordOfAddon returns the channel's record and the label of an addon. It fails if the record has no such addon.
func (a *app) recordOfAddon(
	ctx context.Context, name string,
) (store *record.Store, state *record.State, label string, err error) {
	store, state, err = a.record(ctx)
	if err == nil {
		label, err = state.Find(name)
	}
	return store, state, label, err
}

// setControl sets a control for the channel or one addon, or removes it if value is
// empty, and prints the controls that are then in force.
func (a *app) setControl(ctx context.Context, control record.Control, addon, value string) error {
	store, state, err := a.record(ctx)
	if err != nil {
		return err
	}
	if addon != "" {
		control = control.For(manifest.LabelValue(addon))
		// The control of an addon that is gone can still be removed.
		if _, err := state.Find(addon); err != nil && (value != "" || !store.Has(control)) {
			return err
		}
	}
	if value == "" && addon == "" && !store.Has(control) {
		a.out.line("channel %s: nothing has changed, since this was not set for the whole channel: "+
			"if it was for one addon, name that addon", store.Channel)
	}
	return a.set(ctx, store, state, control, value)
}

func (a *app) set(
	ctx context.Context, store *record.Store, state *record.State, control record.Control, value string,
) error {
	if err := store.Set(ctx, control, value); err != nil {
		return err
	}
	inForce := store.Controls().Describe(state, time.Now())
	if len(inForce) == 0 {
		inForce = []string{"nothing is suspended, and pruning is enabled for all kinds"}
	}
	for _, line := range inForce {
		a.out.line("channel %s: %s", store.Channel, line)
	}
	return nil
}

// request sets a control for the next pass to act on. It tells the user if no daemon is there to run that pass.
func (a *app) request(ctx context.Context, store *record.Store, control record.Control, value, done string) error {
	if err := store.Set(ctx, control, value); err != nil {
		return err
	}
	holder, err := store.Lease().Holder(ctx)
	if err == nil && holder == "" {
		done += "; no daemon is alive, so the next sync acts on it"
	}
	a.out.line("channel %s: %s", store.Channel, done)
	return nil
}
