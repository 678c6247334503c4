package helm

import (
	"cmp"
	"context"
	"errors"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/internal/record"
)

// Record is the channel's record as rendering sees it. A source is read before its
// channel's first pass, and so the record is read for it, once, and only if a chart asks.
type Record struct {
	Connection     *live.Connection
	StateNamespace string
	// Channel is empty if the user has named none. It is then named after its channel file, or the source.
	Channel, SourceName string
	// Namespace is -n, if that was given.
	Namespace string

	mu     sync.Mutex
	stored *record.State
	passes func() *record.State
}

// Follow has the record taken from passes, while they know it.
func (r *Record) Follow(passes func() *record.State) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.passes = passes
}

// Forget makes the next look read the record again.
func (r *Record) Forget() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stored, r.passes = nil, nil
}

// state is given the name that a channel file has for the channel, if any.
func (r *Record) state(ctx context.Context, channelName string) (*record.State, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.passes != nil {
		r.stored = cmp.Or(r.passes(), r.stored)
	}
	if r.stored == nil {
		name := cmp.Or(r.Channel, record.NameFor(cmp.Or(channelName, r.SourceName)))
		state, err := (&record.Store{Connection: r.Connection, Namespace: r.StateNamespace, Channel: name}).Load(ctx)
		if err != nil {
			return nil, err
		}
		r.stored = cmp.Or(state, &record.State{})
	}
	return r.stored, nil
}

// DefaultNamespace is channel.Options.Namespace.
func (r *Record) DefaultNamespace(ctx context.Context, channelName string) (string, error) {
	if r.Namespace != "" {
		return r.Namespace, nil
	}
	state, err := r.state(ctx, channelName)
	switch {
	case err != nil:
		return "", err
	case state.Namespace == "" && len(state.Addons) > 0:
		return "", errors.New("the channel's record does not say yet which namespace it uses: pass -n, or name one for the chart")
	}
	return cmp.Or(state.Namespace, metav1.NamespaceDefault), nil
}
