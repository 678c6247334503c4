package daemon

import (
	"time"

	"k8s.io/klog/v2"

	"channeld.io/channeld/internal/reconcile"
)

// reporter logs what is new in each result.
type reporter struct {
	log      klog.Logger
	channel  string
	revision string
	failure  string
	started  bool
}

func (r *reporter) result(result *reconcile.Result, took time.Duration) {
	news := result.Full || result.Revision != r.revision
	for _, o := range result.Outcomes {
		// What the record knew before a restart is still news to this log.
		if o.Action == reconcile.Unchanged || o.Known && r.started {
			continue
		}
		values := []any{"action", string(o.Action)}
		for _, pair := range [][2]string{{"addon", o.Addon}, {"place", o.Place.String()}, {"reason", o.Reason}} {
			if pair[1] != "" {
				values = append(values, pair[0], pair[1])
			}
		}
		if o.Object.Name != "" {
			values = append(values, "object", o.Object.String())
		}
		switch o.Action {
		case reconcile.Unready, reconcile.Suspended:
			r.log.V(1).Info("Outcome", values...)
			continue
		case reconcile.Failed:
			r.log.Error(nil, "Outcome", values...)
		default:
			r.log.Info("Outcome", values...)
		}
		news = true
	}
	if result.Err != nil {
		if result.Err.Error() != r.failure {
			r.log.Error(result.Err, "Pass failed; retrying")
		}
		r.failure = result.Err.Error()
		return
	}
	summary := r.log
	if !news && r.failure == "" {
		summary = r.log.V(1)
	}
	r.revision, r.failure, r.started = result.Revision, "", true
	values := []any{"revision", result.Revision, "full", result.Full, "took", took.Round(time.Millisecond).String(), "summary", result.Summary()}
	if result.Hold != "" {
		values = append(values, "release", "channeld prune approve "+result.Hold+" --channel "+r.channel)
	}
	summary.Info("Pass finished", values...)
}
