package reconcile

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"channeld.io/channeld/internal/applier"
	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/pkg/cluster"
)

const (
	longestRetry = 30 * time.Second
	longestTruce = 5 * time.Minute
	// A repair counts towards a fight if the object drifts again within fightWindow.
	fightWindow = time.Minute
	// So many repairs in a row are made at once: more for a person than for a controller.
	freeRepairs       = 5
	freeRepairsByHand = 30
)

// Backoff returns how long to wait after a number of setbacks in a row.
func Backoff(setbacks int, longest time.Duration) time.Duration {
	return min(250*time.Millisecond<<min(setbacks, 16), longest)
}

// setback is an object's failed applies, or its repairs, in a row.
type setback struct {
	count int
	due   time.Time
	err   error
	// of is the state that it holds for: the live object's version for a
	// failure, the manifest's hash for a fight.
	of string
}

func (p *pass) retryDue() bool {
	for _, failure := range p.failures {
		if p.Retry || !failure.due.After(p.now) {
			return true
		}
	}
	return p.reached(p.establishing.due) || p.reached(p.pruning.recheck)
}

func (p *pass) reached(due time.Time) bool {
	return !due.IsZero() && !due.After(p.now)
}

// versionInCache changes when somebody may have removed what made an apply fail.
func (p *pass) versionInCache(it *item) string {
	if object := p.cache.Object(it.ID); object != nil {
		return object.ResourceVersion
	}
	return ""
}

// postponed gives an item its last failure again, unless it is time to retry.
func (p *pass) postponed(it *item) bool {
	failure, failed := p.failures[it.ID]
	if !failed || p.Retry || !failure.due.After(p.now) || failure.of != p.versionInCache(it) {
		return false
	}
	p.refuse(it, failure.err)
	p.result.wakeAt(failure.due)
	return true
}

// stumble notes a new failure of an item, and when to try again.
func (p *pass) stumble(it *item, err error) {
	count := p.failures[it.ID].count + 1
	p.failures[it.ID] = setback{count, time.Now().Add(Backoff(count, longestRetry)), err, p.versionInCache(it)}
	p.refuse(it, err)
	p.result.wakeAt(p.failures[it.ID].due)
}

func (p *pass) refuse(it *item, err error) {
	it.err = err
	switch it.decide(Failed, err.Error()); {
	case errors.Is(err, applier.ErrNotYet):
		it.decide(Waiting, "is "+err.Error())
		p.result.Finishing = true
	case errors.Is(err, cluster.ErrNotServed):
		p.result.Unserved = true
	case live.Transient(err):
		p.result.Transient = true
	default:
		it.hopeless = true
	}
}

// truce holds back the repair of an object that another writer keeps changing.
func (p *pass) truce(it *item) bool {
	fight := p.fights[it.ID]
	if p.Full || fight.of != it.marks.Hash || !fight.due.After(p.now) {
		return false
	}
	it.decide(Waiting, fmt.Sprintf("keeps being %s, so its repair is put off: stop that, or name the field in channeld.io/ignore-fields", driftOf(it.live)))
	p.result.wakeAt(fight.due)
	return true
}

// repaired counts a repair of the object that was drifted.
func (p *pass) repaired(it *item, drifted *live.Object) {
	fight := p.fights[it.ID]
	if fight.of != it.marks.Hash || p.now.Sub(fight.due) > fightWindow {
		fight = setback{of: it.marks.Hash}
	}
	free := freeRepairs
	if drifted == nil || applier.ByHand(drifted.LastWriter) {
		free = freeRepairsByHand
	}
	if fight.count, fight.due = fight.count+1, time.Now(); fight.count >= free {
		fight.due = fight.due.Add(Backoff(fight.count-free+2, longestTruce))
	}
	p.fights[it.ID] = fight
}

// forgetSetbacks drops those of objects that are settled or no longer declared.
func (p *pass) forgetSetbacks() {
	for id := range p.failures {
		if it := p.declared[id]; it == nil || it.err == nil {
			delete(p.failures, id)
		}
	}
	for id, fight := range p.fights {
		if p.now.Sub(fight.due) > fightWindow {
			delete(p.fights, id)
		}
	}
}

func driftOf(object *live.Object) string {
	if object == nil {
		return "deleted by somebody"
	}
	return "changed by " + cmp.Or(object.LastWriter, "somebody")
}
