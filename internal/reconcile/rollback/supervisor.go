package rollback

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"channeld.io/channeld/internal/reconcile/env"
	"channeld.io/channeld/internal/reconcile/plan"
	"channeld.io/channeld/internal/reconcile/result"
	"channeld.io/channeld/internal/reconcile/rollback/kept"
	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/pkg/channel"
	"channeld.io/channeld/pkg/channel/spec"
	"channeld.io/channeld/pkg/manifest"
)

// Supervisor drives one addon's state machine. The addon's worker owns it, so it needs no lock.
type Supervisor struct {
	library *Library
	note    note
	watch   watch
	// refusal says why the last request to roll back was not carried out. It is reported until the source changes.
	refusal struct{ reason, revision string }
}

// note is what the supervisor has found out about one content.
type note struct {
	content string
	// invalid holds the objects that the content's dry run has refused, or could not look up.
	invalid map[manifest.ID]plan.Failure
	// undecided is set while the content is neither healthy nor known to be bad.
	undecided bool
	// alone is set if the content is bad, and there is no good content to go back to.
	alone bool
	// stuck says why the content is bad and is not rolled back.
	stuck string
	// next is when to check the addon's health again.
	next time.Time
}

// NewSupervisor returns the supervisor of one addon.
func NewSupervisor(library *Library) *Supervisor { return &Supervisor{library: library} }

// fire moves the addon's state machine on, in the draft of the record.
func (s *Supervisor) fire(t *env.Turn, event Event) {
	before := t.Record.State().RollbackOf(t.Label)
	after := Next(before, event)
	if after == before {
		return
	}
	if after.Latest() != before.Latest() || after.IsBack() != before.IsBack() {
		s.watch = watch{}
	}
	t.Record.Edit(func(state *record.State) {
		state.EditAddon(t.Label, func(entry *record.Addon) { entry.Rollback = after })
	})
}

// Decide takes in the source and a request to roll back. A turn calls it before it writes anything. retried is set if
// a person has asked for a retry.
func (s *Supervisor) Decide(ctx context.Context, t *env.Turn, retried bool) error {
	if addon := t.Addon(); addon == nil || addon.Content != s.note.content {
		s.note = note{content: cmp.Or(addon, &plan.Addon{Addon: &channel.Addon{}}).Content}
	}
	if retried {
		s.fire(t, Retried{})
	}
	s.fire(t, SourceRead{t.Source[t.Label], t.RollbackAfter})
	wanted := t.Controls().Rollbacks[t.Label]
	if wanted == "" || !t.Writes() {
		return nil
	}
	if err := s.rollBackByHand(ctx, t, wanted); err != nil {
		return err
	}
	t.Withdraw(ctx, record.RollBack, wanted)
	return nil
}

// rollBackByHand carries out `channeld rollback`. The request names the content to go to, so a request that is seen
// twice does not go back twice.
func (s *Supervisor) rollBackByHand(ctx context.Context, t *env.Turn, wanted string) error {
	r, source := t.Record.State().RollbackOf(t.Label), t.Source[t.Label]
	previous, found := r.Previous()
	if !found || previous.Content != wanted {
		return nil
	}
	if _, err := s.library.get(ctx, previous); errors.Is(err, kept.ErrLost) {
		s.refusal.reason, s.refusal.revision = describeLost(previous), t.Revision.ID
		return nil
	} else if err != nil {
		return err
	}
	latest := r.Latest()
	back := record.Back{To: previous, From: latest.Content, FromRevision: latest.Revision}
	back.Cause = "somebody has run channeld rollback"
	if source.Err == nil && source.Content != back.From {
		back.From, back.FromRevision = source.Content, t.Revision.ID
	}
	s.fire(t, RolledBack{back})
	return nil
}

// DiagnoseAfter returns how long a workload of the addon may be unready before its Pods are read.
func DiagnoseAfter(t *env.Turn) time.Duration {
	if r := t.Record.State().RollbackOf(t.Label); r.OnTrial() {
		return min(t.DiagnoseAfter, tickOf(r.After))
	}
	return t.DiagnoseAfter
}

// Findings returns what the addon's status is to say about its rollback and its trial.
func (s *Supervisor) Findings(t *env.Turn) (findings result.Findings) {
	addon, override := t.Addon(), t.Desired.Overrides[t.Label]
	if addon == nil {
		return findings
	}
	say := func(action result.Action, text string) {
		outcome := result.Outcome{Addon: addon.Name, Action: action, Reason: "addon " + addon.Name + " " + text}
		findings.Outcomes = append(findings.Outcomes, outcome)
	}
	if !errors.Is(override.Err, plan.ErrUnread) && !errors.Is(override.Err, spec.ErrStillLoading) {
		findings.Outcomes = result.Failures(addon.Name, override.Err)
	}
	if back := override.Back; back != nil {
		const format = "is back at revision %.12s from %.12s, since %s. " +
			"Fix the source, or to try it again run channeld retry %s"
		say(result.RolledBack, fmt.Sprintf(format, back.To.Revision, back.FromRevision, back.Cause, t.Label))
	}
	if s.note.stuck != "" {
		say(result.Degraded, "is not rolled back: "+s.note.stuck)
	}
	if s.note.alone {
		say(result.Notice, "is not rolled back: it has never had a good content under this name")
	}
	if s.refusal.reason != "" && s.refusal.revision == t.Revision.ID {
		say(result.Notice, "is not rolled back: "+s.refusal.reason)
	}
	if s.note.undecided {
		findings.Outlook = result.OutlookOf(plan.NeedsTime)
	}
	findings.Next.At = s.note.next
	return findings
}
