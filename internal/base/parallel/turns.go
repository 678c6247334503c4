package parallel

import "time"

// Turns limits how many tasks run at once. A slow task stops counting towards that limit, so that a few hanging
// tasks cannot block all others. A second, higher limit counts every task.
type Turns struct {
	quick, all chan struct{}
	slowAfter  time.Duration
}

// NewTurns allows quick tasks that have run for less than slowAfter, and most tasks in total.
func NewTurns(quick, most int, slowAfter time.Duration) *Turns {
	return &Turns{quick: make(chan struct{}, quick), all: make(chan struct{}, most), slowAfter: slowAfter}
}

// Take waits for a turn, and returns the function that gives it back.
func (t *Turns) Take() (giveBack func()) {
	t.all <- struct{}{}
	t.quick <- struct{}{}
	slow := time.AfterFunc(t.slowAfter, func() { <-t.quick })
	return func() {
		if slow.Stop() {
			<-t.quick
		}
		<-t.all
	}
}
