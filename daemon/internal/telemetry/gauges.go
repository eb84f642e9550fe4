package telemetry

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/sandboxd/sandboxd/daemon/internal/jobs"
	"github.com/sandboxd/sandboxd/daemon/internal/sandboxes"
)

// Watch adds gauges of what the manager holds.
func (t *Telemetry) Watch(stats func() sandboxes.Stats) {
	gauge := func(name, help string, labels prometheus.Labels, read func(sandboxes.Stats) int64) {
		t.metrics.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help, ConstLabels: labels}, func() float64 { return float64(read(stats())) })
	}
	const held = "Sandboxes that are live, being removed, or waiting in the pool."
	gauge("sandboxes", held, prometheus.Labels{"state": "live"}, func(s sandboxes.Stats) int64 { return int64(s.Admitted) })
	gauge("sandboxes", held, prometheus.Labels{"state": "stopping"}, func(s sandboxes.Stats) int64 { return int64(s.Stopping) })
	gauge("sandboxes", held, prometheus.Labels{"state": "pooled"}, func(s sandboxes.Stats) int64 { return int64(s.Pooled) })
	gauge("quota_waiting", "Requests that wait for room under the quotas.", nil, func(s sandboxes.Stats) int64 { return int64(s.Waiting) })
	gauge("memory_reserved_bytes", "The sum of live sandboxes' memory limits.", nil, func(s sandboxes.Stats) int64 { return s.MemoryBytes })
}

// WatchJobs adds gauges of the queue.
func (t *Telemetry) WatchJobs(stats func() jobs.Stats) {
	for state, read := range map[string]func() int{"queued": func() int { return stats().Queued }, "running": func() int { return stats().Running }} {
		t.metrics.NewGaugeFunc(prometheus.GaugeOpts{Name: "jobs", Help: "Jobs that have yet to finish.", ConstLabels: prometheus.Labels{"state": state}},
			func() float64 { return float64(read()) })
	}
}

// WatchDaemon adds gauges of the daemon's own state.
func (t *Telemetry) WatchDaemon(bufferedBytes func() int64, reloadFault func() error) {
	t.metrics.NewGaugeFunc(prometheus.GaugeOpts{Name: "buffered_bytes", Help: "The daemon's memory that is counted against its callers."},
		func() float64 { return float64(bufferedBytes()) })
	t.metrics.NewGaugeFunc(prometheus.GaugeOpts{Name: "config_in_force", Help: "0 while the last reload stands refused, and otherwise 1."},
		func() float64 {
			if reloadFault() != nil {
				return 0
			}
			return 1
		})
}

// WatchNetwork adds gauges of the connections to the listener on the network.
func (t *Telemetry) WatchNetwork(connections func() (strangers, admitted int)) {
	gauge := func(state string, read func() float64) {
		t.metrics.NewGaugeFunc(prometheus.GaugeOpts{
			Name: "network_connections", Help: "Open connections over the network, by whether they have shown a key.", ConstLabels: prometheus.Labels{"state": state},
		}, read)
	}
	gauge("unchecked", func() float64 {
		strangers, _ := connections()
		return float64(strangers)
	})
	gauge("admitted", func() float64 {
		_, admitted := connections()
		return float64(admitted)
	})
}
