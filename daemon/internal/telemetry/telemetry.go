// Package telemetry turns events and requests into metrics and log lines. No
// metric has a label that a caller or a sandbox chooses.
package telemetry

import (
	"cmp"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/sirupsen/logrus"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/events"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
	"github.com/sandboxd/sandboxd/daemon/internal/sandboxes"
)

// Telemetry serves the metrics.
type Telemetry struct {
	http.Handler
	log     logrus.FieldLogger
	lines   *lines
	metrics promauto.Factory

	requests, commands, cleanups, attestations, jobs, egress, refusals *prometheus.CounterVec
	dropped                                                            prometheus.Counter
	requestSeconds, startSeconds, waitSeconds                          *prometheus.HistogramVec
}

// New registers the metrics.
func New(log logrus.FieldLogger) *Telemetry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	metrics := promauto.With(prometheus.WrapRegistererWithPrefix("sandboxd_", registry))
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return metrics.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	histogram := func(name, help string, labels ...string) *prometheus.HistogramVec {
		return metrics.NewHistogramVec(prometheus.HistogramOpts{Name: name, Help: help, Buckets: prometheus.ExponentialBuckets(0.001, 4, 9)}, labels)
	}
	t := &Telemetry{
		Handler: promhttp.HandlerFor(registry, promhttp.HandlerOpts{DisableCompression: true}), log: log, lines: newLines(log), metrics: metrics,
		requests:       counter("requests_total", "Requests, by route and status. Status 0 is a caller that hung up.", "route", "status"),
		requestSeconds: histogram("request_seconds", "How long requests took, commands and streams included.", "route"),
		startSeconds:   histogram("sandbox_start_seconds", "How long sandboxes took to become usable.", "profile", "warm"),
		waitSeconds:    histogram("quota_wait_seconds", "How long requests waited for room under the quotas, by how that ended.", "outcome"),
		commands:       counter("commands_total", "Commands that have ended, by outcome.", "outcome"),
		cleanups:       counter("cleanups_total", "Removals of sandboxes, by the reason for the ending and their status.", "end_reason", "status"),
		attestations:   counter("attestations_total", "Attestations, by whether they passed.", "passed"),
		egress:         counter("egress_decisions_total", "Decisions on outbound connections.", "decision"),
		refusals:       counter("refusals_total", "Requests that a profile or a quota refused, by the error's code.", "code"),
		jobs:           counter("jobs_total", "Jobs that have finished, by kind and state.", "kind", "state"),
		dropped:        counter("events_dropped_total", "Events that could not be stored.").WithLabelValues(), // from zero, or an alert would miss the first
	}
	t.refusals.WithLabelValues(string(api.CodeUnauthenticated))
	t.refusals.WithLabelValues(string(api.CodeForbidden))
	t.refusals.WithLabelValues(string(api.CodeQuotaExceeded))
	return t
}

// Request counts a request that has ended.
func (t *Telemetry) Request(route string, status int, took time.Duration) {
	route = cmp.Or(route, "unknown")
	t.requests.WithLabelValues(route, strconv.Itoa(status)).Inc()
	t.requestSeconds.WithLabelValues(route).Observe(took.Seconds())
}

// Waited counts a wait at the quotas that has ended.
func (t *Telemetry) Waited(outcome sandboxes.WaitOutcome, took time.Duration) {
	t.waitSeconds.WithLabelValues(string(outcome)).Observe(took.Seconds())
}

// Observe counts an event, and logs it if an admin would look for it.
func (t *Telemetry) Observe(event events.Entry) {
	log := func(about topic, fields logrus.Fields) *logrus.Entry {
		if event.SandboxID != "" {
			fields["sandbox_id"] = event.SandboxID
		}
		return t.lines.entry(event.Owner(), about).WithFields(fields).WithTime(event.Time)
	}
	switch data := event.Data.(type) {
	case events.Created:
		t.startSeconds.WithLabelValues(data.Profile, strconv.FormatBool(data.Warm)).Observe(data.StartSeconds)
		fields := logrus.Fields{"profile": data.Profile, "image": data.Image, "container_id": data.ContainerID, "policy_hash": data.PolicyHash}
		log(lifecycle, fields).Info("sandbox created")
	case events.Cleanup:
		t.cleanups.WithLabelValues(string(data.EndReason), string(data.Status)).Inc()
		switch {
		case data.Scrubbed:
			log(lifecycle, logrus.Fields{"end_reason": data.EndReason}).Info("sandbox scrubbed")
		case data.Status == api.CleanupSucceeded:
			log(lifecycle, logrus.Fields{"end_reason": data.EndReason}).Info("sandbox removed")
		default:
			log(faults, logrus.Fields{"end_reason": data.EndReason, "reason": data.Reason}).Error("cannot remove a sandbox; trying again")
		}
		if data.Status == api.CleanupSucceeded && data.Saved == api.SaveFailed {
			log(faults, logrus.Fields{"end_reason": data.EndReason}).Warn("a sandbox's files were not saved; its record says why")
		}
	case events.TemplateSaved:
		log(lifecycle, logrus.Fields{"template": data.Name, "size_bytes": data.SizeBytes}).Info("template saved")
	case events.Preview:
		log(decisions, logrus.Fields{"preview_id": data.ID, "port": data.Port}).Info("preview created")
	case api.Attestation:
		t.attestations.WithLabelValues(strconv.FormatBool(data.Passed)).Inc()
		if !data.Passed {
			log(faults, logrus.Fields{"policy_hash": data.PolicyHash}).Error("attestation failed")
		}
	case events.CommandEnded:
		t.commands.WithLabelValues(string(data.Outcome)).Inc()
	case events.Egress:
		decision := strings.TrimPrefix(string(event.Type), "egress.")
		t.egress.WithLabelValues(decision).Add(float64(data.Count))
		log(decisions, logrus.Fields{"host": data.Host, "port": data.Port, "reason": data.Reason, "count": data.Count}).Info("egress " + decision)
	case events.Refused:
		t.refusals.WithLabelValues(string(data.Code)).Add(float64(data.Count))
		log(decisions, logrus.Fields{"route": data.Route, "code": data.Code, "detail": data.Detail, "count": data.Count}).Info("request refused")
	case events.JobState:
		if data.State.Finished() {
			t.jobs.WithLabelValues(data.Kind, string(data.State)).Inc()
			log(lifecycle, logrus.Fields{"job_id": data.JobID, "kind": data.Kind, "state": data.State, "reason": data.Reason}).Info("job finished")
		}
	case events.Dropped:
		t.dropped.Add(float64(data.Count))
		t.log.WithField("count", data.Count).Error("events were dropped: the state directory's disk is failing or too slow")
	}
}

// LogFor returns the log for one line about a fault that an owner's work has met. Past the owner's rate, the line is only counted.
func (t *Telemetry) LogFor(owner policy.Owner) *logrus.Entry { return t.lines.entry(owner, faults) }

// Close says how many lines have been left out since that was last said.
func (t *Telemetry) Close() { t.lines.endWindow() }
