package stages

import (
	"context"
	"maps"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
)

const stageCount = 3

// race runs the lanes of one order on a fake clock, and notes when each named task has ended.
type race struct {
	mu    sync.Mutex
	began time.Time
	ended map[string]time.Duration
}

func (r *race) task(name string, takes time.Duration) Task {
	return func() bool {
		<-time.After(takes)
		r.mu.Lock()
		defer r.mu.Unlock()
		r.ended[name] = time.Since(r.began)
		return true
	}
}

// in returns work that has tasks in one stage.
func in(stage int, tasks ...Task) Work {
	work := Work{Stages: make([]Stage, stageCount)}
	work.Stages[stage].Tasks = tasks
	return work
}

func (r *race) run(ctx context.Context, lanes map[string]Work) {
	r.began, r.ended = time.Now(), map[string]time.Duration{}
	order := NewOrder(slices.Collect(maps.Keys(lanes)), stageCount, func(int, int) {})
	var running sync.WaitGroup
	for label, work := range lanes {
		running.Go(func() { order.Lane(label).Run(ctx, work) })
	}
	running.Wait()
}

func TestALaneWaitsForOthersOnlyBrieflyUnlessItNeedsThem(t *testing.T) {
	const quick = 100 * time.Millisecond
	// A lane alone sends so many requests at once.
	const wave = RequestsPerAddon
	for name, test := range map[string]struct {
		// The other lane has waves of tasks in the first stage, each of which takes some time.
		waves int
		takes time.Duration
		// change adjusts the work of both lanes.
		change func(own, other *Work)
		stage  int
		want   time.Duration
	}{
		"a quick lane":                  {waves: 1, takes: time.Second, stage: 1, want: time.Second},
		"a lane that hangs":             {waves: 1, takes: time.Minute, stage: 1, want: courtesy},
		"a slow lane that moves":        {waves: 20, takes: time.Second, stage: 1, want: courtesy},
		"a large lane":                  {waves: 100, takes: quick, stage: 1, want: courtesy},
		"a webhook beside a large lane": {waves: 100, takes: quick, stage: 2, want: 100 * quick},
		"a webhook beside a slow lane":  {waves: 20, takes: time.Second, stage: 2, want: courtesy},
		"a repair": {
			waves: 1, takes: time.Minute, stage: 1,
			change: func(own, _ *Work) { own.Urgent = true },
		},
		"a lane in the background": {
			waves: 1, takes: time.Minute, stage: 1,
			change: func(_, other *Work) { other.Background = true },
		},
		"a lane that it needs": {
			waves: 1, takes: time.Minute, stage: 1, want: time.Minute,
			change: func(own, _ *Work) { own.Stages[1].Needs = sets.New(Need{"other", 0}) },
		},
		"a lane of another order": {
			waves: 1, takes: quick, stage: 1, want: quick,
			change: func(own, _ *Work) { own.Stages[1].Needs = sets.New(Need{"elsewhere", 0}) },
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var r race
				own := in(test.stage, r.task("own", 0))
				other := in(0, slices.Repeat([]Task{r.task("other", test.takes)}, test.waves*wave)...)
				if test.change != nil {
					test.change(&own, &other)
				}
				r.run(t.Context(), map[string]Work{"own": own, "other": other})
				if r.ended["own"] != test.want {
					t.Errorf("it has waited for %s, want %s", r.ended["own"], test.want)
				}
			})
		})
	}
}

func TestALanesOwnStagesNeverOverlap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var r race
		work := in(0, r.task("first", time.Minute))
		work.Stages[2].Tasks, work.Background = []Task{r.task("last", time.Second)}, true
		r.run(t.Context(), map[string]Work{"own": work})
		if r.ended["last"] != r.ended["first"]+time.Second {
			t.Errorf("the tasks have ended at %v", r.ended)
		}
	})
}

func TestRequestsThatHangDoNotTakeEveryTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var r race
		hanging := in(0, slices.Repeat([]Task{r.task("hanging", time.Minute)}, 100)...)
		r.run(t.Context(), map[string]Work{"a": hanging, "b": hanging, "c": hanging, "quick": in(1, r.task("quick", 0))})
		if r.ended["quick"] >= time.Minute {
			t.Error("an addon has waited for the requests of others")
		}
	})
}
