package reconcile

import (
	"context"
	"fmt"
	"maps"

	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/internal/reconcile/hooks"
	"channeld.io/channeld/internal/reconcile/plan"
	"channeld.io/channeld/internal/reconcile/result"
	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/pkg/manifest"
	"channeld.io/channeld/pkg/pruner"
)

// hookStep starts the hooks that are due. They may take minutes, so no pass waits for them.
type hookStep struct {
	options    Options
	connection *live.Connection
	actor      actor
	memory     *memory
}

// start returns the labels of the addons whose hooks have finished already.
func (h *hookStep) start(ctx context.Context, seen observation, labels []string) (finished []string) {
	for _, due := range h.memory.dueHooks(ctx, labels, seen.retry) {
		if due.before != nil {
			due.before.stop()
		}
		if h.actor.RunHooks(due.ctx, h.runOf(due)) {
			finished = append(finished, due.runner.label)
		}
	}
	return finished
}

// runOf ties a phase to the pass's memory and actor.
func (h *hookStep) runOf(due dueRun) *hooks.Run {
	label := due.runner.label
	return &hooks.Run{
		Phase:         due.phase,
		Connection:    h.connection,
		Cache:         h.memory.cache,
		Adopt:         h.options.Adopt,
		DiagnoseAfter: h.options.DiagnoseAfter,
		Begin: func(ctx context.Context) error {
			if due.before != nil {
				<-due.before.done
			}
			if err := h.actor.SaveRecord(ctx, h.memory.record); err != nil {
				return err
			}
			created, err := ensureNamespace(ctx, h.actor, h.memory.current().desired, due.phase.Hooks[0])
			if created.Action == result.Created {
				h.memory.noteLate(label, created)
			}
			return err
		},
		Pruner:  func() *pruner.Pruner { return h.prunerFor(due.phase.Release) },
		Changed: func(change result.Outcome) { h.memory.noteLate(label, change) },
		Waiting: func(hook manifest.ID, note string) {
			h.memory.noteHook(due, hook, note, nil)
			h.options.Notify(result.Subject(label))
		},
		Save: func(ctx context.Context, run record.Run) error {
			h.memory.noteRun(due.phase, run)
			return h.actor.SaveRecord(ctx, h.memory.record)
		},
		End: func(run record.Run, hook manifest.ID, err error) {
			h.memory.noteRun(due.phase, run)
			h.memory.noteHook(due, hook, "", err)
			h.memory.endRunner(due)
		},
	}
}

// prunerFor returns one that takes a release's hooks for undeclared, so that it may delete them.
func (h *hookStep) prunerFor(release *plan.Release) *pruner.Pruner {
	p := newPruner(h.connection, h.memory.cache, h.memory.current().desired)
	p.Declared = maps.Clone(p.Declared)
	for _, hook := range release.Hooks {
		if declared := p.Declared[hook.ID]; declared != nil && declared.Hook != nil {
			delete(p.Declared, hook.ID)
		}
	}
	return p
}

// ensureNamespace creates that of an object's release, unless the source declares it.
// It gets no marks, and so is never pruned.
func ensureNamespace(ctx context.Context, acting actor, desired *plan.Desired, object *plan.Object) (result.Outcome, error) {
	name := object.Release.Namespace()
	outcome := result.Outcome{Addon: object.Addon.Name, Object: manifest.NewID(manifest.Namespace, "", name), Action: result.Unchanged}
	if desired.Objects[outcome.Object] != nil {
		return outcome, nil
	}
	created, err := acting.EnsureNamespace(ctx, name)
	if err != nil {
		return outcome, fmt.Errorf("creating %s for its release: %w", outcome.Object, err)
	}
	if created {
		outcome.Action, outcome.Reason = result.Created, "for a chart; it is never pruned"
	}
	return outcome, nil
}
