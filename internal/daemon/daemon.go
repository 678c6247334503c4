// Package daemon decides when to run a pass: for ever in Run, until there is no
// more to gain in Converge. It also serves the HTTP endpoints.
package daemon

import (
	"context"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/klog/v2"

	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/internal/reconcile"
	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/internal/source"
)

// longestPause bounds the backoff after a pass that could not be finished.
const longestPause = 15 * time.Second

// Daemon keeps a cluster equal to a source.
type Daemon struct {
	Connection *live.Connection
	Source     *source.Source
	// Options.Channel is worked out from the source if it is empty.
	Options  reconcile.Options
	Interval time.Duration
	Metrics  *Metrics
	// Hangups asks for a full pass.
	Hangups <-chan os.Signal

	reached atomic.Bool
}

// Run works until ctx ends. Only then does it return.
func (d *Daemon) Run(ctx context.Context) {
	var following sync.WaitGroup
	defer following.Wait()
	following.Go(func() { d.Source.Follow(ctx, d.Interval) })

	log := klog.FromContext(ctx)
	if !d.prepare(ctx) {
		return
	}
	log = log.WithValues("channel", d.Options.Channel)
	ctx = klog.NewContext(ctx, log)
	store := record.Store{Connection: d.Connection, Namespace: d.Options.StateNamespace, Channel: d.Options.Channel}
	for ctx.Err() == nil {
		if err := store.Hold(ctx, record.Daemon, d.lead); ctx.Err() == nil {
			log.Error(err, "Stopped writing; standing by")
		}
	}
	log.Info("Stopped")
}

// prepare waits until the API server answers and the channel's name is known.
func (d *Daemon) prepare(ctx context.Context) bool {
	said := ""
	for setbacks := 0; ; setbacks++ {
		_, err := d.Connection.Catalog(ctx)
		if err == nil {
			d.reached.Store(true)
		}
		if err == nil && d.Source.Latest() != nil {
			if d.Options.Channel == "" {
				d.Options.Channel, err = ChannelName(ctx, d.Connection, d.Options.StateNamespace, d.Source)
			}
			if err == nil {
				return true
			}
		}
		if err != nil && err.Error() != said && ctx.Err() == nil {
			said = err.Error()
			klog.FromContext(ctx).Info("Waiting to start", "reason", said)
		}
		select {
		case <-ctx.Done():
			return false
		case <-d.Source.Changed():
		case <-time.After(reconcile.Backoff(setbacks, longestPause)):
		}
	}
}

// lead runs passes for as long as the Lease is held.
func (d *Daemon) lead(ctx context.Context) error {
	log := klog.FromContext(ctx)
	log.Info("Holding the Lease", "source", d.Source.Location())
	d.Metrics.lead(true)
	defer d.Metrics.lead(false)
	// A standby's idea of the cluster may be months old.
	d.Connection.Forget()
	d.Source.Read(ctx)

	d.Options.Watch = true
	engine := reconcile.New(d.Connection, d.Source, d.Options)
	report := reporter{log: log, channel: d.Options.Channel}
	var trigger reconcile.Trigger
	for setbacks := 0; ; {
		select {
		case <-d.Hangups:
			trigger.Full = true
		default:
		}
		began := time.Now()
		result := engine.Pass(ctx, trigger)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		report.result(result, time.Since(began))
		d.Metrics.pass(result, time.Since(began))

		next := result.Next
		if result.Err == nil {
			setbacks, trigger.Full = 0, false
		} else {
			next, setbacks = time.Now().Add(reconcile.Backoff(setbacks, longestPause)), setbacks+1
		}
		var due <-chan time.Time
		if !next.IsZero() {
			due = time.After(time.Until(next))
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-d.Hangups:
			trigger.Full = true
		case <-d.Source.Changed():
		case <-engine.Changed():
		case <-due:
		}
	}
}

// ready reports why this replica should not yet count as rolled out, or "".
func (d *Daemon) ready() string {
	switch snapshot := d.Source.Latest(); {
	case !d.reached.Load():
		return "the API server has not been reached"
	case snapshot == nil || !snapshot.Found:
		return "the source has not been read"
	}
	return ""
}
