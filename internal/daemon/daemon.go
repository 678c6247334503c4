// Package daemon decides when to run a pass: for ever in Run, until there is no
// more to gain in Converge. It also serves the HTTP endpoints.
package daemon

import (
	"context"
	"os"
	"sync/atomic"
	"time"

	"k8s.io/klog/v2"

	"channeld.io/channeld/internal/base/backoff"
	"channeld.io/channeld/internal/base/parallel"
	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/internal/reconcile"
	"channeld.io/channeld/internal/reconcile/env"
	"channeld.io/channeld/internal/reconcile/result"
	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/internal/report/notify"
	"channeld.io/channeld/internal/source"
)

// diagnoseAfter is longer than most rollouts take, whose Pods are then never read.
const diagnoseAfter = time.Minute

// Daemon keeps a cluster equal to a source.
type Daemon struct {
	Connection *live.Connection
	Follower   *Follower
	// Options.Channel is worked out from the source if it is empty.
	Options  env.Options
	Interval time.Duration
	Metrics  *Metrics
	// Hangups asks for a full pass.
	Hangups <-chan os.Signal

	// Receiver, if set, is told when addons break and recover.
	Receiver *notify.Receiver
	// Pushes, if set, tells of the calls of a webhook.
	Pushes <-chan struct{}

	reached atomic.Bool
	leader  atomic.Pointer[leader]
}

// Run works until ctx ends. Only then does it return.
func (d *Daemon) Run(ctx context.Context) {
	// It is not waited for: a kustomization cannot be interrupted, and writes nothing.
	go d.Follower.run(ctx, d.Interval)

	log := klog.FromContext(ctx)
	if !d.prepare(ctx) {
		return
	}
	log = log.WithValues("channel", d.Options.Channel)
	ctx = klog.NewContext(ctx, log)
	store := record.Store{Connection: d.Connection, Namespace: d.Options.StateNamespace, Channel: d.Options.Channel}
	go d.followPushes(ctx)
	for ctx.Err() == nil {
		err := store.Lease().Hold(ctx, record.Daemon, d.lead)
		if ctx.Err() == nil {
			log.Error(err, "Stopped writing; standing by")
		}
	}
	log.Info("Stopped")
}

// prepare waits until the API server answers and the channel's name is known.
func (d *Daemon) prepare(ctx context.Context) bool {
	said := ""
	for failures := 1; ; failures++ {
		_, err := d.Connection.Catalog(ctx)
		if err == nil {
			d.reached.Store(true)
		}
		if latest := d.Follower.latest.Load(); err == nil && latest != nil {
			if d.Options.Channel == "" {
				d.Options.Channel, err = ChannelName(ctx, d.Connection, d.Options.StateNamespace, latest)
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
		case <-d.Follower.changed:
		case <-time.After(backoff.Delay(failures, backoff.Longest)):
		}
	}
}

// lead runs passes for as long as the Lease is held.
func (d *Daemon) lead(ctx context.Context) error {
	log := klog.FromContext(ctx)
	log.Info("Holding the Lease", "source", d.Follower.latest.Load().Location.Shown)
	d.Metrics.lead(true)
	defer d.Metrics.lead(false)
	// A standby's idea of the cluster may be months old.
	d.Connection.Forget()
	d.Options.Rendering.Forget()
	d.Follower.reload(ctx, source.PollWithoutFallback)
	select {
	case <-d.Follower.changed: // the first pass takes the latest revision anyway
	default:
	}

	l := &leader{follower: d.Follower, fullPassDue: make(chan struct{}, 1)}
	options := d.Options
	options.Watch, options.DiagnoseAfter = true, diagnoseAfter
	logged := &reporter{log: log, channel: options.Channel}
	passes := make(chan struct{}, 1)
	report := func(r *result.Result, totals reconcile.Totals, took time.Duration) {
		d.Metrics.pass(r, totals, took)
		logged.result(r, took)
		parallel.Signal(passes)
	}
	l.engine = reconcile.Start(ctx, d.Connection, options, reconcile.Driver{Notify: l.notify, Report: report})
	if d.Receiver != nil {
		notifier := &notify.Notifier{
			Receiver:       d.Receiver,
			Channel:        options.Channel,
			StateNamespace: options.StateNamespace,
			Record:         l.engine.Record,
			Told:           l.engine.NoteNotified,
		}
		go notifier.Run(ctx, passes)
	}
	d.leader.Store(l)
	defer d.leader.Store(nil)

	l.run(ctx, d.Hangups)
	return context.Cause(ctx)
}

// followPushes has the leader poll the source after each call of the webhook, whichever replica gets the call.
func (d *Daemon) followPushes(ctx context.Context) {
	store := record.Store{Connection: d.Connection, Namespace: d.Options.StateNamespace, Channel: d.Options.Channel}
	for {
		select {
		case <-ctx.Done():
			return
		case <-d.Pushes:
		}
		if d.leader.Load() != nil {
			d.Follower.requestLoad(source.PollAll)
		} else if err := store.Set(ctx, record.PollRequest, time.Now().UTC().Format(time.RFC3339Nano)); err != nil {
			klog.FromContext(ctx).Error(err, "Cannot pass a webhook on to the leader, which polls every --interval")
		}
	}
}

// ready reports why this replica should not yet count as rolled out, or "".
func (d *Daemon) ready() string {
	latest := d.Follower.latest.Load()
	switch {
	case !d.reached.Load():
		return "the API server has not been reached"
	case latest == nil || !latest.Found:
		return "the source has not been read"
	}
	return ""
}

// alive reports why this replica should be restarted, or "".
func (d *Daemon) alive() string {
	if l := d.leader.Load(); l != nil && l.stuck(time.Now()) {
		return "no pass has ended for " + stuckAfter.String()
	}
	return ""
}
