package addon

import (
	"context"
	"reflect"
	"time"

	"k8s.io/klog/v2"

	"channeld.io/channeld/internal/base/parallel"
	"channeld.io/channeld/internal/health"
	"channeld.io/channeld/internal/reconcile/plan"
	"channeld.io/channeld/internal/reconcile/rollback"
	"channeld.io/channeld/pkg/manifest"
)

// diagnose finds out why objects are not ready. It reads nothing for a healthy object. It reports whether it has
// changed what is known.
func (t *turn) diagnose(ctx context.Context) (changed bool) {
	if !t.Watch {
		return false
	}
	objects, after := t.worker.objects, rollback.DiagnoseAfter(t.Turn)
	var due []manifest.ID
	for _, object := range t.Desired.ObjectsOf([]string{t.Label}) {
		if !health.CanDiagnose(object.GroupKind()) {
			continue
		}
		objects.edit(object.ID, func(history *plan.History) {
			next, isDue := plan.NextDiagnosis(history.Diagnosis, t.Cache.Object(object.ID), after, time.Now())
			changed = changed || isDue || !reflect.DeepEqual(next, history.Diagnosis)
			history.Diagnosis = next
			if isDue {
				due = append(due, object.ID)
			}
		})
	}
	findings := parallel.Map(due, parallel.Requests, func(id manifest.ID) health.Finding {
		finding, err := health.Diagnose(ctx, t.Connection.Client, id)
		if err != nil {
			klog.FromContext(ctx).V(1).Info("Cannot find out why an object is not ready", "object", id.String(), "err", err)
		}
		return finding
	})
	for i, id := range due {
		objects.memory[id].Diagnosis.Finding = findings[i]
	}
	return changed
}
