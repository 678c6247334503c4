package reconcile

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/internal/reconcile/plan"
	"channeld.io/channeld/internal/reconcile/result"
)

// report returns the result of a pass, and enters its problems in the ledger.
func (m *memory) report(seen observation, s summed, p pruned) *result.Result {
	// What the prune has changed or found shows in its addons' entries too.
	m.inTurns(p.labels, seen.catalog, func(in *plan.Input, labels []string) {
		free := slices.DeleteFunc(slices.Clone(labels), func(label string) bool { return label == "" || m.addon(label).writers > 0 })
		// A hook may have ended since the brakes were asked, and with it their reason to hold.
		if m.sumUp(in, free, nil) {
			p.again, s.obstaclesMoved = true, true
		}
	})

	m.mu.Lock()
	defer m.mu.Unlock()
	in := m.input(seen.catalog)
	r := &result.Result{Revision: m.now.revision.ID, Full: seen.full, Hold: m.pruned.Hold, Outcomes: slices.Concat(s.changes, p.changes)}
	labels := sets.New(s.labels...).Insert(p.labels...).Delete("")
	r.Arrived = seen.arrived != nil
	leftToOthers := len(seen.labels) > 0 && !r.Arrived && !r.Full
	r.Idle = len(labels)+len(r.Outcomes) == 0 && (leftToOthers || !seen.prunes && !p.ran)
	keepWording := in.Now.Sub(m.reworded) < rewordEvery
	for label := range labels {
		m.post(r, in, label, keepWording)
	}
	if !keepWording {
		m.reworded = in.Now
	}
	if seen.whole || p.ran {
		m.postEntry(r, "", m.channelOutcomes(in, p), result.Posting{})
	}
	result.Sort(r.Outcomes)
	m.noteHistory(r.Outcomes, labels, in)
	r.Unjudged = !in.Health && in.Writes && slices.ContainsFunc(labels.UnsortedList(), func(label string) bool { return in.RollbackOf(label).OnTrial() })

	if seen.full {
		m.endFullPass(in, seen.began)
	}
	if p.ran || seen.prunes {
		r.Outlook |= m.pruned.Outlook
		r.Schedule(result.Prune, m.pruned.Next.And(result.Next{Now: p.again}))
	}
	if seen.slow {
		r.Outlook |= result.OutlookOf(plan.NeedsAnswer)
	}
	m.scheduleOthers(r, in, seen, s)
	return r
}

func (m *memory) post(r *result.Result, in *plan.Input, label string, keepWording bool) {
	summary := m.addon(label).summary
	if summary == nil {
		return
	}
	_, suspended := in.Controls.Suspended(label, in.Now)
	outcomes := slices.Concat(summary.Outcomes, m.pruned.Standing[label])
	next := summary.Next
	if m.postEntry(r, label, outcomes, result.Posting{Suspended: suspended, KeepWording: keepWording}) {
		next = next.And(result.Next{At: m.reworded.Add(rewordEvery)})
	}
	r.AsDeclared += summary.AsDeclared
	r.Outlook |= summary.Outlook
	r.Schedule(result.Subject(label), next)

	if addon := m.addon(label); m.now.state.Addons[label] == nil && len(outcomes)+addon.writers+addon.underWay == 0 {
		delete(m.addons, label)
	}
}

func (m *memory) postEntry(r *result.Result, label string, outcomes []result.Outcome, how result.Posting) (outdated bool) {
	entry, marked, outdated := m.ledger[label].Post(outcomes, how)
	m.ledger[label] = entry
	if len(outcomes) == 0 {
		delete(m.ledger, label)
	}
	r.Outcomes = append(r.Outcomes, marked...)
	return outdated
}

func (m *memory) endFullPass(in *plan.Input, began time.Time) {
	m.fullRunning = false
	m.now.state.FullPass, m.now.state.Resynced = began.UTC().Truncate(time.Second), m.resyncAnswered
	// With anything amiss, a gap in the source could make a Job run again.
	if held, failed := m.ledger.Totals(); held+failed == 0 && !m.pruned.Outlook.Has(plan.NeedsTime) {
		m.now.state.Jobs = result.WithoutOldJobs(in)
	}
}

// scheduleOthers asks for the passes that this one has made worth running, and for
// those that only time brings about.
func (m *memory) scheduleOthers(r *result.Result, in *plan.Input, seen observation, s summed) {
	// What failed may have lacked something that has now been applied, or met
	// something that has now been deleted.
	progressed := slices.ContainsFunc(r.Outcomes, func(o result.Outcome) bool { return o.Action.Changes() && o.Action != result.Repaired })
	for label, addon := range m.addons {
		if addon.summary == nil || !progressed && !s.obstaclesMoved {
			continue
		}
		if progressed && addon.summary.Outlook.Has(plan.NeedsPerson, plan.NeedsRetry, plan.NeedsKind) && addon.summary.Next.Retry {
			r.Schedule(result.Subject(label), result.Next{Retry: true, RetryNow: true})
		}
		if s.obstaclesMoved && addon.summary.Gated && !slices.Contains(s.labels, label) {
			r.Schedule(result.Subject(label), addon.summary.Next.And(result.Next{Now: true}))
		}
	}
	if seen.whole {
		r.Schedule(result.Everything, result.Next{At: in.Controls.NextExpiry(in.Now)})
	}
	if !m.fullRunning {
		r.Schedule(result.FullPass, result.Next{At: m.nextFullPass(in.Now)})
	}
}

// reportUnreadable returns the result of a pass whose source has never been readable.
func (m *memory) reportUnreadable() *result.Result {
	m.mu.Lock()
	defer m.mu.Unlock()
	r := &result.Result{}
	m.ledger = result.Ledger{"": m.ledger[""]}
	m.postEntry(r, "", result.Failures("", m.now.revision.Err), result.Posting{})
	r.Schedule(result.Everything, result.Next{})
	return r
}
