// Package stages orders the writes of the addons that are applied together.
//
// Each addon has a lane, in which its stages follow one another. A lane also waits for the other lanes to finish the
// earlier stages, but only briefly, so that a slow addon delays no other. There are two exceptions. A lane always
// waits for the objects that its own objects name. And the last stage, which registers webhooks, waits for as long
// as the other lanes move quickly, because a webhook whose server is not up yet would refuse their objects.
package stages

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"channeld.io/channeld/internal/base/parallel"
)

const (
	// A request that takes slowRequest stops counting against parallel.Requests, up to mostRequests in all. So
	// requests that hang cannot take every turn.
	slowRequest  = time.Second
	mostRequests = 4 * parallel.Requests
	// RequestsPerAddon leaves some turns to other addons even before that.
	RequestsPerAddon = parallel.Requests * 2 / 3
	// courtesy is how long a lane waits, in all, for lanes that it does not depend on.
	courtesy = 3 * time.Second
)

// Order is the lanes of the addons that are applied together. It is safe for concurrent use.
type Order struct {
	lanes map[string]*Lane
	turns *parallel.Turns
	// finished has, for each stage, a countdown of the lanes that have yet to finish it.
	finished []*countdown
	// lastQuick is when a request that was not slow last succeeded.
	lastQuick atomic.Pointer[time.Time]

	progress    func(done, total int)
	done, total atomic.Int64
}

// NewOrder returns an order with a lane for each label. progress is told of each finished task, from any goroutine.
func NewOrder(labels []string, stageCount int, progress func(done, total int)) *Order {
	o := &Order{
		lanes:    make(map[string]*Lane, len(labels)),
		turns:    parallel.NewTurns(parallel.Requests, mostRequests, slowRequest),
		finished: newCountdowns(stageCount, len(labels)),
		progress: progress,
	}
	for _, label := range labels {
		o.lanes[label] = &Lane{order: o, finished: newCountdowns(stageCount, 1), courtesy: courtesy}
	}
	o.lastQuick.Store(new(time.Now()))
	return o
}

// Lane returns the lane of an addon. Its user must call Run or Leave, or the other lanes wait for it in vain.
func (o *Order) Lane(label string) *Lane { return o.lanes[label] }

// runTasks returns when all tasks of one lane's stage have ended.
func (o *Order) runTasks(tasks []Task) {
	limit := RequestsPerAddon
	if o.finished[len(o.finished)-1].left.Load() <= 1 {
		limit = parallel.Requests // No other lane has anything left to do.
	}
	var running sync.WaitGroup
	own := make(chan struct{}, limit)
	for _, task := range tasks {
		own <- struct{}{}
		giveBack := o.turns.Take()
		running.Go(func() {
			began := time.Now()
			if succeeded := task(); succeeded && time.Since(began) < slowRequest {
				o.lastQuick.Store(new(time.Now()))
			}
			giveBack()
			<-own
			o.progress(int(o.done.Add(1)), int(o.total.Load()))
		})
	}
	running.Wait()
}

// countdown closes zero when it has been counted down often enough.
type countdown struct {
	left atomic.Int64
	zero chan struct{}
}

func newCountdowns(count, from int) []*countdown {
	countdowns := make([]*countdown, count)
	for i := range countdowns {
		countdowns[i] = &countdown{zero: make(chan struct{})}
		countdowns[i].left.Store(int64(from))
	}
	return countdowns
}

func (c *countdown) countDown() {
	if c.left.Add(-1) == 0 {
		close(c.zero)
	}
}

// await reports whether the countdown has reached zero within a timeout.
func (c *countdown) await(ctx context.Context, timeout time.Duration) bool {
	select {
	case <-c.zero:
		return true
	case <-time.After(timeout):
	case <-ctx.Done():
	}
	return false
}
