package reconcile

import (
	"cmp"

	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/internal/reconcile/env"
	"channeld.io/channeld/internal/reconcile/result"
	"channeld.io/channeld/internal/reconcile/write"
	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/pkg/manifest"
)

// newEnv connects a channel to its cluster, and to the news that watches bring.
func newEnv(connection *live.Connection, options env.Options, c *channel) *env.Env {
	e := &env.Env{
		Options:    options,
		Connection: connection,
		Cache:      live.NewCache(options.Channel, options.StateNamespace),
		Store:      &record.Store{Connection: connection, Namespace: options.StateNamespace, Channel: options.Channel},
	}
	var changed func(live.Change)
	if options.Watch {
		news := watches{c}
		e.Store.Changed = func() { news.tell(result.Everything) }
		e.Store.PollRequested = func() { c.driver.Notify(result.Push) }
		changed, c.traffic.Ended = news.changed, news.wrote
	}
	e.Tracker = live.NewTracker(connection, e.Cache, changed)

	target := write.Target{Connection: connection, Cache: e.Cache, VariablesOff: len(options.Variables) == 0}
	e.Writer = &write.Cluster{Target: target, Tracker: e.Tracker, Store: e.Store, Traffic: c.traffic}
	if !options.Writes() {
		e.Writer = write.NewDryRun(target, options.Mode == env.DryRun)
	}
	return e
}

// watches turns what watches see into turns. Any goroutine may call its methods.
type watches struct{ channel *channel }

func (w watches) tell(subject result.Subject) {
	if c := w.channel; c.isDaemon() {
		c.post(func() { c.queue.AddNews(subject) })
	} else {
		c.driver.Notify(subject)
	}
}

// wrote makes up for the watches, which report nothing of channeld's own writes. The sender gets a turn in any case.
// But another addon may have lost the object, or may have to undo the write because the source has changed meanwhile.
func (w watches) wrote(written write.Written) {
	for label := range w.concerned(written.ID, written.Before).Delete(written.Sender) {
		w.tell(result.Subject(label))
	}
}

func (w watches) changed(change live.Change) {
	c, object := w.channel, cmp.Or(change.After, change.Before)
	if object == nil { // A kind has to be listed again, or a slow list has ended.
		w.tell(result.Everything)
		return
	}
	snapshot := c.env.Latest()
	if snapshot == nil {
		return
	}
	labels := w.concerned(object.ID, change.Before, change.After)
	if declared := snapshot.Desired.Objects[object.ID]; declared != nil {
		label := declared.Marks.Addon
		// A self-removing Job may be gone before its addon's next turn.
		if declared.SelfRemoving && change.After != nil && object.Failed && object.Marks().Hash == declared.Marks.Hash {
			c.post(func() { c.crew.noteFailedJob(label, object) })
		}
		// The echo of an apply is no news, because the addon gets a turn when the apply has been answered.
		if c.traffic.Applying(object.ID) {
			labels.Delete(label)
		}
	}
	for label := range labels {
		w.tell(result.Subject(label))
	}
}

// concerned returns the labels of the addon that declares an object, and of the addons that some versions of the
// object belong to.
func (w watches) concerned(id manifest.ID, versions ...*live.Object) sets.Set[string] {
	e, labels := w.channel.env, sets.New[string]()
	for _, version := range versions {
		if version != nil && version.Marks().BelongTo(e.Channel, e.StateNamespace) {
			labels.Insert(version.Marks().Addon)
		}
	}
	if declared := e.Latest().Desired.Objects[id]; declared != nil {
		labels.Insert(declared.Marks.Addon)
	}
	return labels.Delete("")
}
