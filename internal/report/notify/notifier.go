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
	// A change is sent after it has lasted for settle. So changes that happen together share a message, and a change
	// that is soon over causes no message. A source gets longer, because it is often down for one poll.
	settle       = 2 * time.Second
	sourceSettle = 30 * time.Second
)

// Notifier sends one channel's changes to a Receiver. It runs beside the channel's passes, and never delays them.
type Notifier struct {
	*Receiver
	Channel, StateNamespace string
	// Record returns the current record. Told stores in the record which changes have been sent.
	Record func() record.State
	Told   func(map[string]string)

	// since holds the time at which each unsent change was first seen.
	since map[[2]string]time.Time
}

// Run checks the record for changes after each pass, until ctx ends.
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

// tell sends the changes that have lasted long enough. It returns the time until the next change is due, or zero.
func (n *Notifier) tell(ctx context.Context) (wait time.Duration, err error) {
	state, now := n.Record(), time.Now()
	since := map[[2]string]time.Time{}
	var settled []Change
	ripe := false
	for _, change := range news(&state, state.Notified, n.command) {
		key, delay := [2]string{change.topic, change.mark}, settle
		if change.topic == "" && change.mark != "" {
			delay = sourceSettle
		}
		since[key] = cmp.Or(n.since[key], now)
		left := since[key].Add(delay).Sub(now)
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
