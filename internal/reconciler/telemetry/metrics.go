// Package telemetry tells monitoring systems about a loop. Metrics are served with no token,
// so no label holds anything from a manifest.
package telemetry

import (
	"errors"
	"net/http"
	stdsync "sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"google.golang.org/grpc/codes"

	"github.com/axsync/axsync/apply"
	"github.com/axsync/axsync/plan"
	"github.com/axsync/axsync/substrate"
	"github.com/axsync/axsync/sync"
)

const maxScrapes = 8

// The causes of axsync_errors_total.
const (
	causeInvalid     = "invalid_revision"
	causeCapacity    = "capacity"
	causePermission  = "permission"
	causeUnavailable = "unavailable"
	causeHalted      = "rollout_halted"
	causeOther       = "other"
)

var secondsBuckets = []float64{.01, .03, .1, .3, 1, 3, 10, 30, 100, 300, 1000}

// Metrics counts what a loop reports.
type Metrics struct {
	registry *prometheus.Registry

	errors, changes, stageFailures  *prometheus.CounterVec
	outages                         *prometheus.GaugeVec
	stages                          *prometheus.HistogramVec
	syncs, revocations              prometheus.Histogram
	leader, drift, invalid, lastRun prometheus.Gauge

	mutex   stdsync.Mutex
	leading bool
	// wasLeading holds from the loss of the lead until another replica is seen to have it.
	wasLeading bool
	commit     string
	// behindSince is when the oldest revision that is not in sync was read, or zero.
	behindSince time.Time
}

// NewMetrics returns metrics that also hold what fleet gives at each scrape.
func NewMetrics(version string, fleet FleetReader) *Metrics {
	m := &Metrics{registry: prometheus.NewRegistry()}
	m.registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	registerer := prometheus.WrapRegistererWithPrefix("axsync_", m.registry)
	registerer.MustRegister(fleetCollector(fleet))
	factory := promauto.With(registerer)
	gauge := func(name, help string) prometheus.Gauge {
		return factory.NewGauge(prometheus.GaugeOpts{Name: name, Help: help})
	}
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return factory.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	seconds := func(name, help string) prometheus.HistogramOpts {
		return prometheus.HistogramOpts{Name: name, Help: help, Buckets: secondsBuckets}
	}
	factory.NewGauge(prometheus.GaugeOpts{Name: "build_info", Help: "Always 1.", ConstLabels: prometheus.Labels{"version": version}}).Set(1)
	factory.NewGaugeFunc(prometheus.GaugeOpts{Name: "sync_lag_seconds", Help: "How long the fleet has been behind its source."}, m.lag)
	m.leader = gauge("leader", "Whether this replica applies and reports.")
	m.drift = gauge("drifted_objects", "Objects that changed outside Git and were not healed.")
	m.invalid = gauge("revision_invalid", "Whether the latest revision was rejected.")
	m.lastRun = gauge("last_pass_timestamp_seconds", "When a pass last ran to its end.")
	m.errors = counter("errors_total", "Rejected revisions, and changes that failed.", "cause")
	m.changes = counter("changes_total", "Changes that were made.", "action", "cause")
	m.stageFailures = counter("stage_failures_total", "Passes, and stages of passes, that were cut short.", "stage")
	m.stages = factory.NewHistogramVec(seconds("stage_duration_seconds", "How long passes and their stages take."), []string{"stage"})
	m.syncs = factory.NewHistogram(seconds("sync_duration_seconds", "From reading a revision until the fleet is in sync."))
	m.revocations = factory.NewHistogram(seconds("egress_propagation_seconds", "From reading a revision until its last revocation is written."))
	m.outages = factory.NewGaugeVec(prometheus.GaugeOpts{Name: "outage_since_timestamp_seconds", Help: "Since when the loop cannot do a duty, or 0."}, []string{"duty"})
	m.Outages(nil)

	// A counter that first appears at 1 shows no increase.
	m.stageFailures.WithLabelValues("pass")
	for _, cause := range []string{causeInvalid, causeCapacity, causePermission, causeUnavailable, causeHalted, causeOther} {
		m.errors.WithLabelValues(cause)
	}
	for _, action := range plan.Actions {
		m.changes.WithLabelValues(string(action), string(plan.Git))
		m.changes.WithLabelValues(string(action), string(plan.Drift))
	}
	return m
}

// Handler serves /metrics.
func (m *Metrics) Handler() http.Handler {
	return promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{MaxRequestsInFlight: maxScrapes})
}

// Leading starts or ends this replica's turn. A standby knows of no lag and no drift.
func (m *Metrics) Leading(leading bool) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if leading && (!m.wasLeading || m.behindSince.IsZero()) {
		m.behindSince = time.Now()
	}
	m.leading, m.wasLeading = leading, m.leading && !leading
	m.leader.Set(truth(leading))
	m.drift.Set(0)
	m.invalid.Set(0)
}

// Loaded notes the arrival of a valid revision.
func (m *Metrics) Loaded(loaded *sync.Loaded) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.invalid.Set(0)
	m.commit = loaded.Commit
	if m.behindSince.IsZero() {
		m.behindSince = time.Now()
	}
}

// Revoked counts a revision whose revocations have landed.
func (m *Metrics) Revoked(took time.Duration) { m.revocations.Observe(took.Seconds()) }

// Outages takes in all that the loop cannot do.
func (m *Metrics) Outages(current []sync.Outage) {
	since := map[sync.Duty]float64{}
	for _, outage := range current {
		since[outage.Duty] = float64(outage.Since.Unix())
	}
	for _, duty := range sync.Duties {
		m.outages.WithLabelValues(string(duty)).Set(since[duty])
	}
}

// Report counts a verdict of the loop.
func (m *Metrics) Report(report sync.Report) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	switch {
	case report.Stage == sync.Invalid:
		m.invalid.Set(1)
		m.errors.WithLabelValues(causeInvalid).Inc()
	case report.Stage == sync.Synced && report.Commit == m.commit && !m.behindSince.IsZero():
		m.syncs.Observe(time.Since(m.behindSince).Seconds())
		m.behindSince = time.Time{}
	}
	if report.Result == nil {
		return
	}
	m.count(report.Result)
	if report.Stage != sync.Unavailable {
		m.drift.Set(float64(len(report.Drift)))
		m.lastRun.SetToCurrentTime()
	}
}

func (m *Metrics) count(result *apply.Result) {
	for _, outcome := range result.Outcomes {
		switch {
		case outcome.Err == nil:
			m.changes.WithLabelValues(string(outcome.Change.Action), string(outcome.Change.Cause)).Inc()
		case !errors.Is(outcome.Err, apply.ErrNotReached):
			m.errors.WithLabelValues(causeOf(outcome.Err)).Inc()
		}
	}
}

func causeOf(err error) string {
	switch {
	case errors.Is(err, apply.ErrHalted):
		return causeHalted
	case substrate.HasCode(err, codes.ResourceExhausted):
		return causeCapacity
	case substrate.HasCode(err, codes.PermissionDenied), substrate.HasCode(err, codes.Unauthenticated):
		return causePermission
	case errors.Is(err, substrate.ErrUnreachable), substrate.HasCode(err, codes.Unavailable), substrate.HasCode(err, codes.DeadlineExceeded):
		return causeUnavailable
	}
	return causeOther
}

func (m *Metrics) lag() float64 {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if !m.leading && !m.wasLeading || m.behindSince.IsZero() {
		return 0
	}
	return time.Since(m.behindSince).Seconds()
}

func truth(is bool) float64 {
	if is {
		return 1
	}
	return 0
}
