package telemetry

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/axsync/axsync/internal/reconciler/web/view"
)

// scrapeFreshness keeps scrapes, which anyone may send, from loading the target.
const scrapeFreshness = 30 * time.Second

// FleetReader is view.View's Fleet.
type FleetReader func(maxAge time.Duration) (*view.Snapshot, error)

var (
	readableDesc    = prometheus.NewDesc("target_readable", "Whether Substrate and the state store could be read.", nil, nil)
	tasksDesc       = prometheus.NewDesc("tasks", "Tasks, by phase.", []string{"phase"}, nil)
	heldDesc        = prometheus.NewDesc("changes_held", "Whether changes are deferred, by reason.", []string{"reason"}, nil)
	quarantinedDesc = prometheus.NewDesc("quarantined_tasks", "Tasks in quarantine.", nil, nil)
)

type fleetCollector FleetReader

func (fleetCollector) Describe(descriptions chan<- *prometheus.Desc) {
	for _, description := range []*prometheus.Desc{readableDesc, tasksDesc, heldDesc, quarantinedDesc} {
		descriptions <- description
	}
}

func (read fleetCollector) Collect(metrics chan<- prometheus.Metric) {
	gauge := func(description *prometheus.Desc, value float64, labels ...string) {
		metrics <- prometheus.MustNewConstMetric(description, prometheus.GaugeValue, value, labels...)
	}
	snapshot, err := read(scrapeFreshness)
	gauge(readableDesc, truth(err == nil))
	if err != nil {
		return
	}
	for _, phase := range view.Phases {
		gauge(tasksDesc, float64(snapshot.ByPhase[phase]), string(phase))
	}
	quarantined := 0.0
	for _, task := range snapshot.Tasks {
		quarantined += truth(task.Record.Task.Quarantine != nil)
	}
	gauge(quarantinedDesc, quarantined)
	head := snapshot.Head
	gauge(heldDesc, truth(snapshot.AwaitsApproval()), "approval")
	gauge(heldDesc, truth(head.Freeze.By != ""), "freeze")
	gauge(heldDesc, truth(head.Applied != head.FullyApplied), "any")
}
