package reconcile

import (
	"cmp"
	"context"
	"slices"
	"time"

	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/internal/source"
	"channeld.io/channeld/pkg/channel"
	"channeld.io/channeld/pkg/manifest"
)

// report completes the result, and tells the record and the Events of it.
func (p *pass) report(ctx context.Context) error {
	if err := p.noteItems(ctx); err != nil {
		return err
	}
	marked := p.cache.Marked()
	p.narrow(marked)
	p.dispel(marked, p.result.Count(Held, Pending, Failed))
	p.forgetJobs()
	p.recordTrust(marked)
	p.forgetSetbacks()
	p.awaitEstablished()
	if p.Full {
		p.markFullPass()
	}
	p.result.wakeAt(p.state.FullPass.Add(fullPassEvery))
	for _, suspension := range p.controls.Suspensions {
		if suspension.Until.After(p.now) {
			p.result.wakeAt(suspension.Until)
		}
	}
	p.recordAddons()
	p.state.Revision, p.state.Hold = p.snapshot.Revision, p.result.Hold
	return p.publish(ctx)
}

// reportUnreadable is the whole of a pass whose source has never been readable.
func (p *pass) reportUnreadable(ctx context.Context) error {
	p.fail("", p.snapshot.Err)
	if !p.store.Exists() && !p.Watch {
		return nil
	}
	p.state.Hold = ""
	return p.publish(ctx)
}

func (p *pass) markFullPass() {
	p.state.FullPass, p.state.Resynced = p.now.UTC().Truncate(time.Second), p.controls.Resync
}

// noteItems adds the outcomes of the declared objects.
func (p *pass) noteItems(ctx context.Context) error {
	catalog, err := p.cache.Catalog(ctx)
	if err != nil {
		return err
	}
	if len(p.items) == 0 && p.result.Count(Failed, Held, Pending, Deleted) == 0 && !slices.ContainsFunc(p.channel.Addons, func(a *channel.Addon) bool { return a.Skipped != "" }) {
		p.note("", manifest.ID{}, Failed, source.ErrEmpty.Error())
	}
	p.result.Hopeless = p.channel.Err() != nil
	p.result.Outcomes = slices.Grow(p.result.Outcomes, len(p.items))
	for _, it := range p.items {
		outcome := Outcome{Addon: it.Addon.Name, Object: it.ID, Action: it.action, Reason: it.reason, Place: it.Position, Diff: it.diff}
		p.result.Outcomes = append(p.result.Outcomes, outcome)
		p.result.Hopeless = p.result.Hopeless || it.hopeless
		if it.settled() {
			if reason := p.unready(catalog, it); reason != "" {
				p.note(it.Addon.Label, it.ID, Unready, reason)
			}
		}
	}
	slices.SortStableFunc(p.result.Outcomes, func(a, b Outcome) int {
		if a.Action == Unchanged && b.Action == Unchanged {
			return 0
		}
		return cmp.Or(slices.Index(Actions, a.Action)-slices.Index(Actions, b.Action), cmp.Compare(a.Addon, b.Addon), a.Object.Compare(b.Object), cmp.Compare(a.Reason, b.Reason))
	})
	return nil
}

// recordAddons gives each addon its status, and drops those that have left for good.
func (p *pass) recordAddons() {
	counts := map[string]map[Action]int{}
	for _, outcome := range p.result.Outcomes {
		if counts[outcome.Addon] == nil {
			counts[outcome.Addon] = map[Action]int{}
		}
		counts[outcome.Addon][outcome.Action]++
	}
	declared := map[string]int{}
	for _, it := range p.items {
		declared[it.Addon.Label]++
	}
	unsettled := p.unsettled()
	p.result.Phases = map[string]record.Phase{}
	for label, recorded := range p.state.Addons {
		count, addon := counts[recorded.Name], p.addons[label]
		_, suspended := p.controls.Suspended(label)
		if addon == nil && len(recorded.Kinds) == 0 && !suspended && count[Held]+count[Pending]+count[Failed]+count[Terminating] == 0 {
			delete(p.state.Addons, label)
			continue
		}
		recorded.Phase, recorded.Held, recorded.Left = p.phase(label, count), count[Held], addon == nil
		p.result.Phases[recorded.Name] = recorded.Phase
		if addon == nil || addon.Err == nil {
			recorded.Objects = declared[label]
		}
		if addon != nil && !p.frozen(label) && !unsettled.Has(label) {
			if recorded.Revision = p.snapshot.Revision; recorded.Content != addon.Content {
				recorded.Content, recorded.Changed = addon.Content, p.now.UTC().Truncate(time.Second)
			}
		}
	}
}

func (p *pass) phase(label string, count map[Action]int) record.Phase {
	addon, recorded := p.addons[label], p.state.Addons[label]
	_, suspended := p.controls.Suspended(label)
	switch {
	case suspended:
		return record.Suspended
	case count[Failed] > 0:
		return record.Failed
	case addon == nil:
		return record.Leaving
	case addon.Skipped != "":
		return record.Skipped
	case count[Waiting] > 0:
		return record.Waiting
	case count[Unready] > 0:
		return record.Progressing
	case p.Watch || recorded.Phase == record.Ready && count[Unchanged] == recorded.Objects && recorded.Content == addon.Content:
		return record.Ready
	}
	return record.Applied
}
