package api

import "time"

// Spec asks for a sandbox. The zero Spec is a locked-down one.
type Spec struct {
	Name         string            `json:"name,omitempty" doc:"Unique among the caller's live sandboxes; serves as {id}."`
	Profile      string            `json:"profile,omitempty" maxLength:"128"`
	Image        string            `json:"image,omitempty" maxLength:"512" doc:"One that the profile lists."`
	Env          map[string]string `json:"env,omitempty"`
	Workdir      string            `json:"workdir,omitempty"`
	Labels       map[string]string `json:"labels,omitempty"`
	Owner        string            `json:"owner,omitempty" maxLength:"1024" doc:"What a claim must present."`
	Limits       Limits            `json:"limits,omitzero"`
	Network      Network           `json:"network,omitzero"`
	TTLSeconds   float64           `json:"ttl_seconds,omitempty" exclusiveMinimum:"0" maximum:"1000000000"`
	IdleSeconds  float64           `json:"idle_seconds,omitempty" exclusiveMinimum:"0" maximum:"1000000000"`
	Snapshot     string            `json:"snapshot,omitempty" doc:"A pointer to restore into the working directory."`
	ExpectPolicy string            `json:"expect_policy,omitempty" maxLength:"128" doc:"The policy hash to insist on. Implies network.locked."`
	User         string            `json:"user,omitempty" enum:"sandbox,root" doc:"Who commands run as. Root needs a disk, and a profile that allows it."`
	Debug        bool              `json:"debug,omitempty" doc:"Let the sandbox's commands trace each other, if the profile allows it."`
	Template     string            `json:"template,omitempty" maxLength:"128" doc:"A template to start from, in place of image."`
	Persist      string            `json:"persist,omitempty" maxLength:"128" doc:"A template to start from if it exists, and to save to when the sandbox ends."`
	WaitSeconds  float64           `json:"wait_seconds,omitempty" minimum:"0" maximum:"86400" doc:"Wait this long for room under the quotas, in place of quota_exceeded at once."`
}

// The values of [Spec.User].
const (
	UserSandbox = "sandbox"
	UserRoot    = "root"
)

// Limits bounds what a sandbox may use.
type Limits struct {
	MemoryBytes    int64   `json:"memory_bytes,omitempty" minimum:"1"`
	CPUs           float64 `json:"cpus,omitempty" exclusiveMinimum:"0"`
	Pids           int64   `json:"pids,omitempty" minimum:"1"`
	WorkspaceBytes int64   `json:"workspace_bytes,omitempty" minimum:"1"`
	TmpBytes       int64   `json:"tmp_bytes,omitempty" minimum:"1"`
	DiskBytes      int64   `json:"disk_bytes,omitempty" minimum:"1" doc:"With a disk, the root is writable and files do not count against memory."`
}

// NetworkMode says what a sandbox may connect to.
type NetworkMode string

// The network modes.
const (
	NetworkNone      NetworkMode = "none"
	NetworkAllowlist NetworkMode = "allowlist"
	NetworkOpen      NetworkMode = "open"
)

// Network is a sandbox's way out. The zero Network has none.
type Network struct {
	Mode   NetworkMode `json:"mode,omitempty" enum:"none,allowlist,open"`
	Allow  []string    `json:"allow,omitzero" maxItems:"1024" doc:"Left out, the profile's whole list."`
	Locked bool        `json:"locked,omitempty" doc:"Refuse all later changes."`
}

// State is a step in a sandbox's life.
type State string

// The states, in order.
const (
	StateCreating State = "creating"
	StateRunning  State = "running"
	StateStopping State = "stopping"
	StateGone     State = "gone"
)

// EndReason says why a sandbox ended.
type EndReason string

// The reasons for an ending.
const (
	EndFinished      EndReason = "finished"
	EndDeleted       EndReason = "deleted"
	EndExpired       EndReason = "expired"
	EndIdle          EndReason = "idle"
	EndUntethered    EndReason = "untethered"
	EndDaemonStopped EndReason = "daemon_stopped"
	EndOOMKilled     EndReason = "oom_killed"
	EndDiskExceeded  EndReason = "disk_exceeded"
	EndLost          EndReason = "lost"
	EndFailed        EndReason = "failed"
)

// Sandbox describes a sandbox, live or ended.
type Sandbox struct {
	ID          string            `json:"id"`
	Name        string            `json:"name"`
	State       State             `json:"state"`
	UID         uint32            `json:"uid"`
	Key         string            `json:"key,omitempty" doc:"The name of the key that owns it. uid is then 4294967295, which no user has."`
	Tenant      string            `json:"tenant"`
	Profile     string            `json:"profile"`
	Image       string            `json:"image"`
	ContainerID string            `json:"container_id"`
	Labels      map[string]string `json:"labels"`
	Workdir     string            `json:"workdir"`
	Limits      Limits            `json:"limits"`
	Network     Network           `json:"network"`
	PolicyHash  string            `json:"policy_hash"`
	CreatedAt   time.Time         `json:"created_at"`
	ExpiresAt   time.Time         `json:"expires_at"`
	Claimant    string            `json:"claimant"`
	Paused      bool              `json:"paused"`
	Template    string            `json:"template,omitempty" doc:"The template that it started from."`
	Persist     string            `json:"persist,omitempty" doc:"The template that it is saved to when it ends."`
	Usage       *SandboxUsage     `json:"usage,omitempty" doc:"Live figures; absent when the sandbox gave none in time."`
	EndReason   EndReason         `json:"end_reason,omitempty"`
	EndDetail   string            `json:"end_detail,omitempty" doc:"More about the end, such as that its pod was evicted."`
	Cleanup     *Cleanup          `json:"cleanup,omitempty"`
}

// SandboxUsage is what a whole sandbox uses now, by its cgroup's count.
type SandboxUsage struct {
	CPUSeconds  float64 `json:"cpu_seconds"`
	MemoryBytes int64   `json:"memory_bytes"`
	Pids        int64   `json:"pids" doc:"The workload's processes and threads."`
	DiskBytes   int64   `json:"disk_bytes,omitempty" doc:"What it has added to its image, as last measured. Only with a disk."`
}

// SandboxList is one page of sandboxes, oldest first.
type SandboxList struct {
	Sandboxes  []Sandbox `json:"sandboxes"`
	NextCursor string    `json:"next_cursor,omitempty"`
}

// Patch replaces the fields that it names. An empty, non-nil Labels removes all.
type Patch struct {
	Labels     map[string]string `json:"labels,omitzero"`
	TTLSeconds float64           `json:"ttl_seconds,omitempty" exclusiveMinimum:"0" maximum:"1000000000" doc:"Counted from now."`
	Network    *Network          `json:"network,omitempty"`
}

// Claim asks to be a sandbox's one claimant.
type Claim struct {
	Owner    string `json:"owner" maxLength:"1024"`
	Claimant string `json:"claimant" minLength:"1" maxLength:"1024"`
}

// Release gives up a claim.
type Release struct {
	Claimant string `json:"claimant" minLength:"1" maxLength:"1024"`
}

// CleanupStatus says how far the removal of a sandbox has come.
type CleanupStatus string

// The cleanup statuses. The daemon keeps trying after both pending and failed.
const (
	CleanupSucceeded CleanupStatus = "succeeded"
	CleanupPending   CleanupStatus = "pending"
	CleanupFailed    CleanupStatus = "failed"
)

// Cleanup is what has been confirmed about a sandbox's removal.
type Cleanup struct {
	Status           CleanupStatus `json:"status"`
	ProcessesEnded   bool          `json:"processes_ended"`
	ContainerRemoved bool          `json:"container_removed"`
	Reason           string        `json:"reason"`
	Saved            SaveStatus    `json:"saved,omitempty" doc:"Only with persist: succeeded, pending or failed. After failed, reason says why."`
	Scrubbed         bool          `json:"scrubbed,omitempty" doc:"Under reuse: the container was emptied, checked and kept, so container_removed is false."`
}
