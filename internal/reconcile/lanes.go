package reconcile

import (
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/internal/base/parallel"
)

const (
	// A request that takes slowRequest stops counting against parallel.Requests, up
	// to mostRequests in all, so that those which hang cannot take every turn.
	slowRequest  = time.Second
	mostRequests = 4 * parallel.Requests
	// requestsPerAddon leaves other addons some turns even before that.
	requestsPerAddon = parallel.Requests * 2 / 3
	// stallLimit is how long a stage waits with no request succeeding.
	stallLimit = 3 * time.Second
)

// lanes runs the requests of several addons in stages. Each addon has a lane, in
// which its stages follow one another. A stage starts in all lanes together, but
// it does not wait for a lane that has stalled: that goes on by itself.
type lanes struct {
	perLane  int
	turns    *parallel.Turns
	progress chan struct{}

	// last holds, for each lane, a channel that is closed when all that it has been given is done.
	last    map[string]chan struct{}
	stalled sets.Set[string]
}

// laneWork is one lane's part of a stage. Each task reports whether it has succeeded.
type laneWork struct {
	tasks []func() bool
	// background is set if no other lane is to wait for these.
	background bool
}

func newLanes(count int) *lanes {
	l := &lanes{
		perLane:  parallel.Requests,
		turns:    parallel.NewTurns(parallel.Requests, mostRequests, slowRequest),
		progress: make(chan struct{}, 1),
		last:     map[string]chan struct{}{},
		stalled:  sets.New[string](),
	}
	if count > 1 {
		l.perLane = requestsPerAddon
	}
	return l
}

// runStage starts each lane's work, and returns when that is done or has stalled.
func (l *lanes) runStage(ctx context.Context, stage map[string]laneWork) {
	var awaited []string
	for lane, work := range stage {
		previous, done := l.last[lane], make(chan struct{})
		l.last[lane] = done
		go func() {
			defer close(done)
			if previous != nil {
				<-previous
			}
			l.runTasks(work.tasks)
		}()
		if !work.background && !l.stalled.Has(lane) {
			awaited = append(awaited, lane)
		}
	}
	l.await(ctx, awaited)
}

// finish returns when every lane is done or has stalled.
func (l *lanes) finish(ctx context.Context) {
	l.await(ctx, sets.KeySet(l.last).Difference(l.stalled).UnsortedList())
}

func (l *lanes) await(ctx context.Context, awaited []string) {
	silence := time.NewTimer(stallLimit)
	defer silence.Stop()
	for len(awaited) > 0 {
		select {
		case <-l.last[awaited[0]]:
			awaited = awaited[1:]
		case <-l.progress:
			silence.Reset(stallLimit)
		case <-ctx.Done():
			return
		case <-silence.C:
			l.noteStalled(awaited)
			return
		}
	}
}

func (l *lanes) noteStalled(awaited []string) {
	for _, lane := range awaited {
		select {
		case <-l.last[lane]:
		default:
			l.stalled.Insert(lane)
		}
	}
}

func (l *lanes) runTasks(tasks []func() bool) {
	var running sync.WaitGroup
	own := make(chan struct{}, l.perLane)
	for _, task := range tasks {
		own <- struct{}{}
		giveBack := l.turns.Take()
		running.Go(func() {
			succeeded := task()
			giveBack()
			<-own
			if succeeded {
				parallel.Signal(l.progress)
			}
		})
	}
	running.Wait()
}
