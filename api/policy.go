package api

// Policy is all that confines one sandbox. It holds no secret. Its hash is the
// SHA-256 of its JSON, as the daemon writes it, with network.locked left out.
type Policy struct {
	Version      int         `json:"version"`
	ImageID      string      `json:"image_id"`
	UID          uint32      `json:"uid"`
	GID          uint32      `json:"gid"`
	Seccomp      string      `json:"seccomp" doc:"The digest of the syscall policy."`
	Limits       Limits      `json:"limits"`
	Writable     []Tmpfs     `json:"writable"`
	Network      Network     `json:"network"`
	Egress       *Egress     `json:"egress,omitempty"`
	Filesystem   *Filesystem `json:"filesystem,omitempty"`
	Project      *Project    `json:"project,omitempty"`
	Disk         *Disk       `json:"disk,omitempty"`
	Capabilities []string    `json:"capabilities,omitempty"`
	Debug        bool        `json:"debug,omitempty"`
	Persist      bool        `json:"persist,omitempty" doc:"Its files are saved when it ends."`
	Reuse        Reuse       `json:"reuse,omitempty" doc:"With owner, its container may have served, and may serve, other sandboxes of the same user, tenant and policy."`
	Runtime      string      `json:"runtime,omitempty" doc:"The runtime that its profile names, such as runsc."`
	Account      string      `json:"account,omitempty" doc:"With user, as for a sandbox of E2B's protocol: the uid 65532 has that name too, and a home at /home/user."`
	Engine       Engine      `json:"engine,omitempty" doc:"kubernetes for a pod. Absent on Docker."`
	Unverified   []string    `json:"unverified,omitempty" doc:"The checks that the cluster cannot show, and that its operator takes on trust."`
}

// Reuse says who may get a container after the sandbox that had it.
type Reuse string

// The kinds of reuse.
const (
	ReuseNever Reuse = "never"
	ReuseOwner Reuse = "owner"
)

// DiskQuota says what holds a sandbox to the size of its disk.
type DiskQuota string

// The kinds of quota.
const (
	QuotaHard    DiskQuota = "hard"    // the filesystem refuses the write
	QuotaPoliced DiskQuota = "policed" // the daemon measures, and ends the sandbox
)

// Disk is a writable root.
type Disk struct {
	SizeBytes int64     `json:"size_bytes"`
	Quota     DiskQuota `json:"quota" doc:"What is really in force: hard or policed."`
}

// ProjectDir is where a job sees its kind's project.
const ProjectDir = "/project"

// Project is the one directory of the host that a job's sandbox sees.
type Project struct {
	Path     string `json:"path" doc:"On the host."`
	Writable bool   `json:"writable"`
}

// Tmpfs is a writable place in memory.
type Tmpfs struct {
	Path      string `json:"path"`
	SizeBytes int64  `json:"size_bytes"`
}

// Egress is what the profile adds to a sandbox's network.
type Egress struct {
	Private []string          `json:"private,omitempty" doc:"The CIDRs in which an allowed name may have a non-public address."`
	Hosts   map[string]string `json:"hosts,omitempty" doc:"Fixed answers, tried before DNS."`
	Rules   []HostRule        `json:"rules,omitempty"`
	Roots   string            `json:"roots,omitempty" doc:"The digest of the roots that the profile adds for the hosts with rules."`
}

// LandlockMode says what happens when a Filesystem cannot be enforced whole.
type LandlockMode string

// The Landlock modes.
const (
	LandlockRequired   LandlockMode = "hard_requirement"
	LandlockBestEffort LandlockMode = "best_effort"
)

// Filesystem lists the only paths that a sandbox may open.
type Filesystem struct {
	ReadOnly  []string     `json:"read_only"`
	ReadWrite []string     `json:"read_write"`
	Landlock  LandlockMode `json:"landlock"`
}

// Attestation holds what was observed of a sandbox against its policy.
type Attestation struct {
	Passed     bool    `json:"passed"`
	PolicyHash string  `json:"policy_hash"`
	Policy     Policy  `json:"policy"`
	Checks     []Check `json:"checks"`
}

// Check is one comparison in an Attestation.
type Check struct {
	Name       string `json:"name"`
	Expected   string `json:"expected"`
	Observed   string `json:"observed"`
	Passed     bool   `json:"passed"`
	Unverified bool   `json:"unverified,omitempty" doc:"Nothing showed it. It passes only because the operator takes it on trust."`
	Fix        string `json:"fix,omitempty" doc:"What an admin can do about a failure, if that is known."`
}
