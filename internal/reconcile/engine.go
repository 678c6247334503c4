// Package reconcile keeps a cluster equal to the revisions of one channel. `sync`, `run` and `diff` all use it.
//
// One goroutine, the channel, decides what happens when. It owns the queue and the journal, and makes no request. It
// gives turns to four kinds of subject, and never two turns at once to the same subject:
//
//   - an arrival works out what is desired (package arrival);
//   - each addon's worker applies that addon (package addon);
//   - the prune deletes what has left the source (package prune);
//   - the sweep of a full pass lists everything again.
//
// A turn is given an immutable snapshot, and ends with an immutable report. A pass is a stretch of such turns. It
// ends when the channel has come to rest, with one result and one write of the record.
package reconcile

import (
	"cmp"
	"context"
	"errors"
	"time"

	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/internal/reconcile/env"
	"channeld.io/channeld/internal/reconcile/result"
	"channeld.io/channeld/internal/reconcile/write"
	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/internal/source/revision"
	"channeld.io/channeld/pkg/manifest"
)

// Request offers the channel a revision.
type Request struct {
	// Revision is the latest. The engine never reads the source itself.
	Revision *revision.Revision
	// Everything gives every addon a turn, and not only the addons that the revision changes.
	Everything bool
	// Retry tries again what has failed or is held.
	Retry bool
	// Fresh says that the revision has just been read, so that a full pass may follow if one is due. Full asks for a
	// full pass in any case.
	Fresh, Full bool
}

// and returns a request that serves both, for the newer of their revisions.
func (r Request) and(later Request) Request {
	if r.Revision == nil || later.Revision != nil && later.Revision.Serial >= r.Revision.Serial {
		r.Revision = later.Revision
	}
	return Request{
		Revision:   r.Revision,
		Everything: r.Everything || later.Everything,
		Retry:      r.Retry || later.Retry,
		Fresh:      r.Fresh || later.Fresh,
		Full:       r.Full || later.Full,
	}
}

// Driver is how the engine reaches whoever runs it. Its functions must not block.
type Driver struct {
	// Notify is told of each subject that needs the driver's help.
	//
	// A command is told of everything that makes another pass worthwhile. A daemon is told only when the source has
	// to be read: of result.Reload, result.Push and result.FullPass.
	Notify func(result.Subject)
	// Report, if set, makes the engine a daemon's, which begins passes by itself. It is given the result of each pass.
	Report func(r *result.Result, totals Totals, took time.Duration)
}

// Totals describe the whole channel, whichever addons the last pass covered.
type Totals struct {
	// Addons are the record's entries. They must not be changed.
	Addons       map[string]*record.Addon
	Held, Failed int
	Revision     string
}

// Engine runs one channel. It is safe for concurrent use. Unless it only makes dry runs, its user must hold the
// channel's Lease from Start until Stop has returned.
type Engine struct {
	channel *channel
	stop    context.CancelFunc
	stopped chan struct{}
}

// Start returns an engine that runs until Stop is called or ctx ends. It makes no request before the first revision.
func Start(ctx context.Context, connection *live.Connection, options env.Options, driver Driver) *Engine {
	ctx, stop := context.WithCancel(ctx)
	e := &Engine{channel: newChannel(connection, options, driver), stop: stop, stopped: make(chan struct{})}
	go func() {
		defer close(e.stopped)
		e.channel.run(ctx)
	}()
	return e
}

// Stop returns once every write, and every hook's goroutine, has ended.
func (e *Engine) Stop() {
	e.stop()
	<-e.stopped
}

// Offer hands a daemon's engine a revision, and does not wait.
func (e *Engine) Offer(request Request) { e.channel.post(func() { e.channel.offer(request) }) }

// Pass is for a command. It gives everything a turn, and returns when the channel has come to rest or has stalled.
func (e *Engine) Pass(request Request) *result.Result {
	request.Everything = true
	reply := make(chan *result.Result, 1)
	e.channel.post(func() {
		e.channel.offer(request)
		e.channel.reporter.reply = reply
	})
	select {
	case r := <-reply:
		return r
	case <-e.stopped:
		return e.channel.reporter.interrupted
	}
}

// Record returns the record as it is to be saved. It is empty before the record has been read.
func (e *Engine) Record() record.State {
	return *cmp.Or(e.channel.knownState(), &record.State{})
}

// Stored returns the record as it was last read or written. It is empty if there is no record.
func (e *Engine) Stored() record.State { return *cmp.Or(e.channel.env.Store.Saved(), &record.State{}) }

// NoteNotified sets record.State.Notified, and has the record saved.
func (e *Engine) NoteNotified(told map[string]string) {
	noted := make(chan struct{})
	e.channel.post(func() {
		e.channel.noteNotified(told)
		close(noted)
	})
	select {
	case <-noted:
	case <-e.stopped:
	}
}

// LastMoved returns when a turn last ended, or began with no other running. It returns false if no turn is running.
func (e *Engine) LastMoved() (at time.Time, busy bool) {
	moved := e.channel.moved.Load()
	return *cmp.Or(moved, &time.Time{}), moved != nil
}

// CheckSchema checks an object against the cluster's OpenAPI schema. It is for an engine that makes dry runs.
func (e *Engine) CheckSchema(object *manifest.Object) error {
	dryRun, isDryRun := e.channel.env.Writer.(*write.DryRun)
	if !isDryRun {
		return errors.ErrUnsupported
	}
	return dryRun.CheckSchema(object)
}
