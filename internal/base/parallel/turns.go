package parallel

import "time"

// Turns bounds how many tasks run at once. A task that is slow stops counting, up to a
// second bound, so that a few which hang cannot take every turn.
type Turns struct {
	quick, all chan struct{}
	slowAfter  time.Duration
}

// NewTurns lets quick tasks run that are younger than slowAfter, and most in all.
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
