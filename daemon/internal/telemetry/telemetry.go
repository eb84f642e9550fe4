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
)

// Telemetry serves the metrics.
type Telemetry struct {
	http.Handler
	log     logrus.FieldLogger
	metrics promauto.Factory

	requests, commands, cleanups, attestations, jobs, egress *prometheus.CounterVec
	dropped                                                  prometheus.Counter
	requestSeconds, startSeconds                             *prometheus.HistogramVec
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
	return &Telemetry{
		Handler: promhttp.HandlerFor(registry, promhttp.HandlerOpts{DisableCompression: true}), log: log, metrics: metrics,
		requests:       counter("requests_total", "Requests, by route and status. Status 0 is a caller that hung up.", "route", "status"),
		requestSeconds: histogram("request_seconds", "How long requests took, commands and streams included.", "route"),
		startSeconds:   histogram("sandbox_start_seconds", "How long sandboxes took to become usable.", "profile", "warm"),
		commands:       counter("commands_total", "Commands that have ended, by outcome.", "outcome"),
		cleanups:       counter("cleanups_total", "Removals of sandboxes, by the reason for the ending and their status.", "end_reason", "status"),
		attestations:   counter("attestations_total", "Attestations, by whether they passed.", "passed"),
		egress:         counter("egress_decisions_total", "Decisions on outbound connections.", "decision"),
		jobs:           counter("jobs_total", "Jobs that have finished, by kind and state.", "kind", "state"),
		dropped:        counter("events_dropped_total", "Events that could not be stored.").WithLabelValues(), // from zero, or an alert would miss the first
	}
}

// Request counts a request that has ended.
func (t *Telemetry) Request(route string, status int, took time.Duration) {
	route = cmp.Or(route, "unknown")
	t.requests.WithLabelValues(route, strconv.Itoa(status)).Inc()
	t.requestSeconds.WithLabelValues(route).Observe(took.Seconds())
}

// Observe counts an event, and logs it if an admin would look for it.
func (t *Telemetry) Observe(event events.Entry) {
	log := func(fields logrus.Fields) *logrus.Entry {
		fields["sandbox_id"], fields["caller_uid"] = event.SandboxID, event.UID
		if event.Tenant != "" {
			fields["tenant"] = event.Tenant
		}
		return t.log.WithFields(fields).WithTime(event.Time)
	}
	switch data := event.Data.(type) {
	case events.Created:
		t.startSeconds.WithLabelValues(data.Profile, strconv.FormatBool(data.Warm)).Observe(data.StartSeconds)
		log(logrus.Fields{"profile": data.Profile, "image": data.Image, "container_id": data.ContainerID, "policy_hash": data.PolicyHash}).Info("sandbox created")
	case events.Cleanup:
		t.cleanups.WithLabelValues(string(data.EndReason), string(data.Status)).Inc()
		if entry := log(logrus.Fields{"end_reason": data.EndReason}); data.Status == api.CleanupSucceeded {
			entry.Info("sandbox removed")
		} else {
			entry.WithField("reason", data.Reason).Error("cannot remove a sandbox; trying again")
		}
	case api.Attestation:
		if t.attestations.WithLabelValues(strconv.FormatBool(data.Passed)).Inc(); !data.Passed {
			log(logrus.Fields{"policy_hash": data.PolicyHash}).Error("attestation failed")
		}
	case events.CommandEnded:
		t.commands.WithLabelValues(string(data.Outcome)).Inc()
	case events.Egress:
		decision := strings.TrimPrefix(string(event.Type), "egress.")
		t.egress.WithLabelValues(decision).Inc()
		log(logrus.Fields{"host": data.Host, "port": data.Port, "reason": data.Reason}).Info("egress " + decision)
	case events.JobState:
		if data.State.Finished() {
			t.jobs.WithLabelValues(data.Kind, string(data.State)).Inc()
			log(logrus.Fields{"job_id": data.JobID, "kind": data.Kind, "state": data.State, "reason": data.Reason}).Info("job finished")
		}
	case events.Dropped:
		t.dropped.Add(float64(data.Count))
		t.log.WithField("count", data.Count).Error("events were dropped: the state directory's disk is failing or too slow")
	}
}

// LogFor returns the log for a line that an owner's request has caused.
func (t *Telemetry) LogFor(owner policy.Owner) *logrus.Entry {
	entry := t.log.WithField("caller_uid", owner.UID)
	if owner.Tenant != "" {
		entry = entry.WithField("tenant", owner.Tenant)
	}
	return entry
}
