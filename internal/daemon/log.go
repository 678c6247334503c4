package daemon

import (
	"time"

	"k8s.io/klog/v2"

	"channeld.io/channeld/internal/reconcile/result"
)

// reporter logs what is new in each result.
type reporter struct {
	log      klog.Logger
	channel  string
	revision string
	failure  string
	started  bool
}

func (l *reporter) result(r *result.Result, took time.Duration) {
	news := r.Full || r.Arrived && r.Revision != l.revision
	for _, o := range r.Outcomes {
		// What the record knew before a restart is still news to this log.
		if o.Known && l.started {
			continue
		}
		values := []any{"action", string(o.Action)}
		for _, pair := range [][2]string{{"addon", o.Addon}, {"place", o.Place.String()}, {"reason", o.Reason}} {
			if pair[1] != "" {
				values = append(values, pair[0], pair[1])
			}
		}
		if o.Brake != "" {
			values = append(values, "brake", string(o.Brake))
		}
		if o.Object.Name != "" {
			values = append(values, "object", o.Object.String())
		}
		switch o.Action {
		case result.Unready, result.Suspended:
			l.log.V(1).Info("Outcome", values...)
			continue
		case result.Failed, result.Degraded, result.RolledBack:
			l.log.Error(nil, "Outcome", values...)
		default:
			l.log.Info("Outcome", values...)
		}
		news = true
	}
	if r.Err != nil {
		if r.Err.Error() != l.failure {
			l.log.Error(r.Err, "Pass failed; retrying")
		}
		l.failure = r.Err.Error()
		return
	}
	summary := l.log
	if !news && l.failure == "" {
		summary = l.log.V(1)
	}
	if r.Arrived {
		l.revision = r.Revision
	}
	l.failure, l.started = "", true
	took = took.Round(time.Millisecond)
	values := []any{"revision", r.Revision, "full", r.Full, "took", took.String(), "summary", r.Summary()}
	if r.Hold != "" {
		values = append(values, "release", "channeld prune approve "+r.Hold+" --channel "+l.channel)
	}
	summary.Info("Pass finished", values...)
}
