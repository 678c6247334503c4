package reconcile

import (
	"context"

	"k8s.io/klog/v2"

	"channeld.io/channeld/internal/base/parallel"
	"channeld.io/channeld/internal/health"
	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/internal/reconcile/plan"
	"channeld.io/channeld/internal/reconcile/rollback"
	"channeld.io/channeld/pkg/manifest"
)

// diagnoseStep finds out why objects are unready. It reads nothing for a healthy one.
type diagnoseStep struct {
	connection *live.Connection
	memory     *memory
}

// dueDiagnosis lacks the finding.
type dueDiagnosis struct {
	id        manifest.ID
	diagnosis *plan.Diagnosis
}

func (d *diagnoseStep) run(ctx context.Context, seen observation) {
	parallel.Each(d.memory.dueDiagnoses(seen), parallel.Requests, func(due dueDiagnosis) {
		finding, err := health.Diagnose(ctx, d.connection.Client, due.id)
		if err != nil {
			klog.FromContext(ctx).V(1).Info("Cannot find out why an object is not ready", "object", due.id.String(), "err", err)
		}
		d.memory.noteFinding(due, finding)
	})
}

func (m *memory) dueDiagnoses(seen observation) (due []dueDiagnosis) {
	if !m.options.Watch {
		return nil
	}
	m.inTurns(seen.labels, seen.catalog, func(in *plan.Input, labels []string) {
		for _, object := range in.Desired.ObjectsOf(labels) {
			if !health.CanDiagnose(object.GroupKind()) {
				continue
			}
			history := m.objects[object.ID]
			patience := m.options.DiagnoseAfter
			if r := in.RollbackOf(object.Marks.Addon); r.OnTrial() {
				patience = min(patience, rollback.Tick(r.After))
			}
			next, look := plan.NextDiagnosis(history.Diagnosis, in.Live(object.ID), patience, in.Now)
			if look {
				due = append(due, dueDiagnosis{object.ID, next})
			} else {
				history.Diagnosis = next
				m.objects[object.ID] = history
			}
		}
	})
	return due
}

func (m *memory) noteFinding(due dueDiagnosis, finding health.Finding) {
	m.mu.Lock()
	defer m.mu.Unlock()
	due.diagnosis.Finding = finding
	history := m.objects[due.id]
	history.Diagnosis = due.diagnosis
	m.objects[due.id] = history
}
