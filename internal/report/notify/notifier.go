package notify

import (
	"cmp"
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"channeld.io/channeld/internal/base/backoff"
	"channeld.io/channeld/internal/record"
)

const (
	// A change is told once it has stood for settle, so that what happens together makes one
	// message, and what is over in a moment none. A source is often down for one poll.
	settle       = 2 * time.Second
	sourceSettle = 30 * time.Second
)

// Notifier tells a Receiver of one channel's changes, beside its passes.
type Notifier struct {
	*Receiver
	Channel, StateNamespace string
	// Record returns the record as it now is, and Told enters in it what has been sent.
	Record func() record.State
	Told   func(map[string]string)

	// since holds when each change that has yet to be told was first seen.
	since map[[2]string]time.Time
}

// Run looks at the record after each signal, until ctx ends.
func (n *Notifier) Run(ctx context.Context, passes <-chan struct{}) {
	var again <-chan time.Time
	for failures := 0; ; {
		wake := passes
		if failures > 0 {
			wake = nil
		}
		select {
		case <-ctx.Done():
			return
		case <-wake:
		case <-again:
		}
		wait, err := n.tell(ctx)
		if err == nil {
			failures = 0
		} else if ctx.Err() == nil {
			failures++
			wait = backoff.Delay(failures, backoff.Longest)
		}
		if failures == 1 {
			klog.FromContext(ctx).Error(err, "Cannot send a notification; retrying")
		}
		again = nil
		if wait > 0 {
			again = time.After(wait)
		}
	}
}

// tell sends what has settled, and returns how long until more has, or zero.
func (n *Notifier) tell(ctx context.Context) (wait time.Duration, err error) {
	state, now := n.Record(), time.Now()
	since := map[[2]string]time.Time{}
	var settled []Change
	ripe := false
	for _, change := range news(&state, state.Notified, n.command) {
		key, patience := [2]string{change.topic, change.mark}, settle
		if change.topic == "" && change.mark != "" {
			patience = sourceSettle
		}
		since[key] = cmp.Or(n.since[key], now)
		left := since[key].Add(patience).Sub(now)
		ripe = ripe || left <= 0
		if left <= settle/2 {
			settled = append(settled, change)
		}
		if left > 0 && (wait == 0 || left < wait) {
			wait = left
		}
	}
	n.since = since
	if !ripe {
		return wait, nil
	}
	if err := n.send(ctx, newMessage(n.Cluster, n.Channel, state.Revision, settled)); err != nil {
		return 0, err
	}
	n.Told(after(state.Notified, settled))
	return wait, nil
}

func (n *Notifier) command(arguments string) string {
	line := "channeld " + arguments + " --channel " + n.Channel
	if n.StateNamespace != metav1.NamespaceSystem {
		line += " --state-namespace " + n.StateNamespace
	}
	return line
}
