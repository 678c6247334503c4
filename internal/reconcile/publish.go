package reconcile

import (
	"context"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/pkg/manifest"
)

// healthPace is how often the record follows the wording of what is not ready
// yet, which changes at every step of a rollout.
const healthPace = 10 * time.Second

// outcomeKey identifies an outcome across passes, also as the record shortens it.
type outcomeKey struct {
	addon, action, reason string
	object                manifest.ID
}

func keyOf(problem record.Problem) outcomeKey {
	key := outcomeKey{problem.Addon, problem.Type, record.Shorten(problem.Reason, record.LongReason), problem.Object}
	if problem.Type == string(Unready) || problem.Type == string(Waiting) {
		key.reason = ""
	}
	return key
}

// publish saves the state with the given problems and the result's, and sends
// the result's Events.
func (p *pass) publish(ctx context.Context, problems ...record.Problem) error {
	previous := map[outcomeKey]record.Problem{}
	for _, problem := range p.state.Problems {
		previous[keyOf(problem)] = problem
	}
	reported := sets.New[outcomeKey]()
	for i := range p.result.Outcomes {
		outcome := &p.result.Outcomes[i]
		if outcome.Action == Unchanged || outcome.Action.Changes() {
			continue
		}
		problem := record.Problem{Addon: outcome.Addon, Object: outcome.Object, Type: string(outcome.Action), Reason: outcome.String()}
		key := keyOf(problem)
		before, recorded := previous[key]
		outcome.Known = recorded || p.reported.Has(key)
		if recorded && key.reason == "" && before.Reason != problem.Reason && p.now.Sub(p.saved) < healthPace {
			problem = before
			p.result.wakeAt(p.saved.Add(healthPace))
		}
		if reported.Insert(key); outcome.Action != Suspended || p.state.Addons[manifest.LabelValue(outcome.Addon)].Phase != record.Suspended {
			problems = append(problems, problem)
		}
	}
	p.reported, p.state.Problems, p.state.Omitted = reported, sample(problems), 0

	var events sync.WaitGroup
	defer events.Wait()
	subject := p.store.Reference()
	events.Go(func() { p.announce(ctx, subject) })
	written, err := p.store.Save(ctx, p.state)
	if written {
		p.saved = p.now
	}
	return err
}

// sample orders problems so that, however many the record leaves out at the end,
// each addon's most urgent of each type comes before anybody's second.
func sample(problems []record.Problem) []record.Problem {
	var rounds [][]record.Problem
	seen := map[[2]string]int{}
	for _, problem := range problems {
		key := [2]string{problem.Addon, problem.Type}
		if seen[key] == len(rounds) {
			rounds = append(rounds, nil)
		}
		rounds[seen[key]] = append(rounds[seen[key]], problem)
		seen[key]++
	}
	return slices.Concat(rounds...)
}
