package stages

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
)

// Task is one write. It reports whether it has succeeded.
type Task func() bool

// Stage is one addon's part of a stage.
type Stage struct {
	Tasks []Task
	// Needs are the earlier stages of other addons that hold objects which the tasks cannot do without.
	Needs sets.Set[Need]
}

// Need is one stage of one addon.
type Need struct {
	Label string
	Stage int
}

// Work is all that one addon has to write.
type Work struct {
	Stages []Stage
	// Urgent work waits only for its needs. Repairs are urgent.
	Urgent bool
	// Background work is waited for by no other lane. Writes that have failed before go in the background.
	Background bool
}

// Lane is one addon's place in an order. It is for one goroutine at a time.
type Lane struct {
	order *Order
	// finished has a countdown from one for each stage, for the lanes that need that stage.
	finished []*countdown
	// next is the first stage that the lane has not finished.
	next int
	// courtesy is how much longer the lane waits for lanes that it does not depend on.
	courtesy time.Duration
}

// Leave tells the other lanes not to wait for this lane any longer. The lane can still run work.
func (l *Lane) Leave() { l.finishBefore(len(l.finished)) }

func (l *Lane) finishBefore(stage int) {
	for ; l.next < stage; l.next++ {
		l.finished[l.next].countDown()
		l.order.finished[l.next].countDown()
	}
}

// Run returns when all tasks have ended. It runs every task even after ctx has ended, but then waits for nothing.
func (l *Lane) Run(ctx context.Context, work Work) {
	defer l.Leave()
	if work.Background {
		l.Leave()
	}
	for _, stage := range work.Stages {
		l.order.total.Add(int64(len(stage.Tasks)))
	}
	for index, stage := range work.Stages {
		if len(stage.Tasks) == 0 {
			continue
		}
		l.finishBefore(index)
		if index > 0 && !work.Urgent {
			l.awaitOthers(ctx, index)
		}
		l.awaitNeeds(ctx, stage.Needs)
		l.order.runTasks(stage.Tasks)
	}
}

// awaitOthers waits for all lanes to finish the stage before one, for as long as the package's rules say.
func (l *Lane) awaitOthers(ctx context.Context, stage int) {
	previous, began := l.order.finished[stage-1], time.Now()
	finished := previous.await(ctx, l.courtesy)
	l.courtesy -= time.Since(began)
	for isLast := stage == len(l.finished)-1; isLast && !finished && ctx.Err() == nil; {
		timeout := time.Until(l.order.lastQuick.Load().Add(courtesy))
		if timeout <= 0 {
			return
		}
		finished = previous.await(ctx, timeout)
	}
}

func (l *Lane) awaitNeeds(ctx context.Context, needs sets.Set[Need]) {
	for need := range needs {
		// An addon that is not a part of this order cannot be waited for. The task fails, and is tried again.
		if other := l.order.lanes[need.Label]; other != nil {
			select {
			case <-other.finished[need.Stage].zero:
			case <-ctx.Done():
			}
		}
	}
}
