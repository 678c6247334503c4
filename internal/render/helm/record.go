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

// Record gives charts access to the channel's record. The source is loaded before the first pass
// has read the record, so Record reads it too. It does so once, and only if a chart needs it.
type Record struct {
	Connection     *live.Connection
	StateNamespace string
	// Channel is empty if the user has named none. The channel is then named after its
	// channel file, or after SourceName.
	Channel, SourceName string
	// Namespace is the value of the flag -n, or empty.
	Namespace string

	mu     sync.Mutex
	stored *record.State
	passes func() *record.State
}

// Follow makes Record use the record that passes returns, whenever that is not nil.
func (r *Record) Follow(passes func() *record.State) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.passes = passes
}

// Forget makes the next render read the record again.
func (r *Record) Forget() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stored, r.passes = nil, nil
}

// state returns the record. channelName is the name in the channel file, or empty.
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
		return "", errors.New("the channel's record does not say yet which namespace it uses: " +
			"pass -n, or name one for the chart")
	}
	return cmp.Or(state.Namespace, metav1.NamespaceDefault), nil
}
