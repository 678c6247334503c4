package daemon

import (
	"cmp"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"channeld.io/channeld/internal/base/printable"
	"channeld.io/channeld/internal/reconcile"
	"channeld.io/channeld/internal/reconcile/result"
	"channeld.io/channeld/internal/record"
)

// Metrics are the daemon's. The only label that users' text reaches is addon,
// which the limit on addons bounds.
type Metrics struct {
	registry    *prometheus.Registry
	passes      *prometheus.CounterVec
	duration    prometheus.Histogram
	objects     *prometheus.CounterVec
	requests    *prometheus.CounterVec
	held        prometheus.Gauge
	failures    prometheus.Gauge
	lastSuccess prometheus.Gauge
	leader      prometheus.Gauge
	state       stateCollector
}

// NewMetrics registers the metrics, at zero.
func NewMetrics() *Metrics {
	m := &Metrics{registry: prometheus.NewRegistry()}
	factory := promauto.With(m.registry)
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return factory.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	gauge := func(name, help string) prometheus.Gauge {
		return factory.NewGauge(prometheus.GaugeOpts{Name: name, Help: help})
	}
	m.passes = counter("channeld_passes_total", "Passes, by whether everything in them succeeded.", "result")
	m.objects = counter("channeld_objects_total", "Objects that were written, or newly failed, by action.", "action")
	m.requests = counter("channeld_api_requests_total", "Answered requests to the API server.", "method", "code")
	m.held = gauge("channeld_held_deletes", "Deletes that a guard, a brake or a control holds.")
	m.failures = gauge("channeld_failures", "Errors that stand in the channel.")
	m.lastSuccess = gauge("channeld_last_success_timestamp_seconds", "When a pass last ended with no error.")
	m.leader = gauge("channeld_leader", "1 if this replica holds the Lease.")
	m.duration = factory.NewHistogram(prometheus.HistogramOpts{
		Name:    "channeld_pass_duration_seconds",
		Help:    "How long passes took.",
		Buckets: prometheus.ExponentialBuckets(0.005, 3, 10),
	})
	m.registry.MustRegister(
		&m.state,
		collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
	)
	m.passes.WithLabelValues("success")
	m.passes.WithLabelValues("failure")
	for _, action := range result.Actions {
		if counted(action) {
			m.objects.WithLabelValues(string(action))
		}
	}
	return m
}

func counted(action result.Action) bool { return action.Changes() || action == result.Failed }

// CountRequests wraps the transport to the API server.
func (m *Metrics) CountRequests(next http.RoundTripper) http.RoundTripper {
	return promhttp.InstrumentRoundTripperCounter(m.requests, next)
}

// lead also clears what only the holder of the Lease can know.
func (m *Metrics) lead(leading bool) {
	m.state.latest.Store(nil)
	m.held.Set(0)
	m.failures.Set(0)
	m.leader.Set(0)
	if leading {
		m.leader.Set(1)
	}
}

func (m *Metrics) pass(r *result.Result, totals reconcile.Totals, took time.Duration) {
	m.duration.Observe(took.Seconds())
	for _, outcome := range r.Outcomes {
		if counted(outcome.Action) && !outcome.Known && outcome.Object.Name != "" {
			m.objects.WithLabelValues(string(outcome.Action)).Inc()
		}
	}
	failures := totals.Failed
	if r.Err != nil {
		failures++
	}
	m.failures.Set(float64(failures))
	m.held.Set(float64(totals.Held))
	m.state.latest.Store(&totals)
	if failures > 0 {
		m.passes.WithLabelValues("failure").Inc()
		return
	}
	m.passes.WithLabelValues("success").Inc()
	m.lastSuccess.SetToCurrentTime()
}

var (
	phaseDescription = prometheus.NewDesc(
		"channeld_addon_state", "1 for the state that each addon is in.", []string{"addon", "state"}, nil)
	revisionDescription = prometheus.NewDesc(
		"channeld_revision_info", "1 for the revision that was last read.", []string{"revision"}, nil)
)

// stateCollector swaps all its series at once, so a scrape never sees an addon
// in no state or in two.
type stateCollector struct {
	latest atomic.Pointer[reconcile.Totals]
}

func (c *stateCollector) Describe(descriptions chan<- *prometheus.Desc) {
	descriptions <- phaseDescription
	descriptions <- revisionDescription
}

func (c *stateCollector) Collect(metrics chan<- prometheus.Metric) {
	totals := c.latest.Load()
	if totals == nil {
		return
	}
	for _, addon := range totals.Addons {
		phase := cmp.Or(addon.Phase, record.Waiting)
		name := printable.Line(addon.Name)
		metrics <- prometheus.MustNewConstMetric(phaseDescription, prometheus.GaugeValue, 1, name, string(phase))
	}
	if totals.Revision != "" {
		revision := printable.Line(totals.Revision)
		metrics <- prometheus.MustNewConstMetric(revisionDescription, prometheus.GaugeValue, 1, revision)
	}
}
