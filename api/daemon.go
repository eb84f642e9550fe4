package api

import (
	"encoding/json"
	"time"
)

// Info describes the daemon, as far as the caller may use it.
type Info struct {
	Version  string    `json:"version"`
	Instance string    `json:"instance"`
	Draining bool      `json:"draining"`
	Profiles []Profile `json:"profiles"`
	Host     Host      `json:"host"`
	Engine   Engine    `json:"engine" doc:"What runs the sandboxes: docker or kubernetes."`
	// Unenforceable names what is refused on this engine, whatever a profile permits.
	Unenforceable []string `json:"unenforceable,omitempty" doc:"What this engine cannot do, and so refuses: pause, project, save_disk."`
}

// Engine names what runs a daemon's sandboxes.
type Engine string

// The engines.
const (
	EngineDocker     Engine = "docker"
	EngineKubernetes Engine = "kubernetes"
)

// What an engine may be unable to do.
const (
	FeaturePause = "pause"
	// FeatureProject is a directory of the host in a job's sandbox.
	FeatureProject = "project"
	// FeatureSaveDisk is a template, a fork or a persist of a sandbox that has a disk.
	FeatureSaveDisk = "save_disk"
)

// Profile gives a sandbox's defaults and the most that a request may ask for.
type Profile struct {
	Name          string   `json:"name"`
	Image         string   `json:"image"`
	Images        []string `json:"images"`
	Limits        Limits   `json:"limits"`
	MaxLimits     Limits   `json:"max_limits"`
	TTLSeconds    float64  `json:"ttl_seconds"`
	MaxTTLSeconds float64  `json:"max_ttl_seconds"`
	Allow         []string `json:"allow"`
	AllowOpen     bool     `json:"allow_open"`
	User          string   `json:"user" doc:"Of a request that names none: sandbox or root."`
	AllowRoot     bool     `json:"allow_root"`
	AllowDebug    bool     `json:"allow_debug"`
	Reuse         Reuse    `json:"reuse,omitempty" doc:"With owner, a container may serve the same user, tenant and policy again."`
	Runtime       string   `json:"runtime,omitempty" doc:"Absent for the engine's default."`
}

// Host says what this machine can enforce. All but LandlockABI come from
// the engine, and are zero while it does not answer. On Kubernetes, APIVersion
// is the cluster's release, and what differs between nodes is left zero.
type Host struct {
	DockerVersion  string    `json:"docker_version"`
	APIVersion     string    `json:"api_version"`
	CgroupVersion  string    `json:"cgroup_version"`
	CPUs           int       `json:"cpus"`
	MemoryLimit    bool      `json:"memory_limit"`
	SwapLimit      bool      `json:"swap_limit"`
	CPULimit       bool      `json:"cpu_limit"`
	PidsLimit      bool      `json:"pids_limit"`
	Seccomp        bool      `json:"seccomp"`
	AppArmor       bool      `json:"apparmor"`
	LandlockABI    int       `json:"landlock_abi" doc:"0 where the kernel has no Landlock."`
	UserNamespaces bool      `json:"user_namespaces" doc:"Whether root in a sandbox is an ordinary user of the host."`
	DiskQuota      DiskQuota `json:"disk_quota" doc:"The strongest that a disk can have: hard, policed, or empty for no disks."`
}

// HealthStatus grades a health check.
type HealthStatus string

// The grades. Only a failure makes the daemon unhealthy.
const (
	HealthOK      HealthStatus = "ok"
	HealthWarning HealthStatus = "warning"
	HealthFailed  HealthStatus = "failed"
)

// Health says whether the default profile can run.
type Health struct {
	Healthy bool          `json:"healthy"`
	Checks  []HealthCheck `json:"checks"`
}

// HealthCheck is one finding, with its fix unless it is ok.
type HealthCheck struct {
	Name   string       `json:"name"`
	Status HealthStatus `json:"status"`
	Detail string       `json:"detail"`
	Fix    string       `json:"fix,omitempty"`
}

// Drain says whether the daemon refuses new sandboxes and jobs, and how many remain.
type Drain struct {
	Draining  bool `json:"draining"`
	Sandboxes int  `json:"sandboxes"`
	Jobs      int  `json:"jobs" doc:"Queued or running. They still get their sandboxes."`
}

// EventType names what an Event reports.
type EventType string

// The event types.
const (
	EventSandboxCreated     EventType = "sandbox.created"
	EventSandboxAttestation EventType = "sandbox.attestation"
	EventSandboxCleanup     EventType = "sandbox.cleanup"
	EventSandboxPaused      EventType = "sandbox.paused"
	EventSandboxResumed     EventType = "sandbox.resumed"
	EventTemplateSaved      EventType = "template.saved"
	EventPreviewCreated     EventType = "preview.created"
	EventCommandEnded       EventType = "command.ended"
	EventEgressAllowed      EventType = "egress.allowed"
	EventEgressDenied       EventType = "egress.denied"
	EventJobState           EventType = "job.state"
	EventRequestRefused     EventType = "request.refused"
	EventsDropped           EventType = "events.dropped"
)

// EventTypes lists the event types.
func EventTypes() []EventType {
	return []EventType{
		EventSandboxCreated, EventSandboxAttestation, EventSandboxCleanup, EventSandboxPaused, EventSandboxResumed,
		EventTemplateSaved, EventPreviewCreated, EventCommandEnded, EventEgressAllowed, EventEgressDenied, EventJobState,
		EventRequestRefused, EventsDropped,
	}
}

// Event is one entry of the event log. Seq only ever grows.
type Event struct {
	Seq       uint64          `json:"seq"`
	Time      time.Time       `json:"time"`
	Type      EventType       `json:"type"`
	UID       uint32          `json:"uid"`
	Key       string          `json:"key,omitempty" doc:"The name of the key that it is about. uid is then 4294967295, which no user has."`
	Tenant    string          `json:"tenant,omitempty"`
	SandboxID string          `json:"sandbox_id"`
	Data      json.RawMessage `json:"data"`
}
