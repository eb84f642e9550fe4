package link

import (
	"context"
	"errors"
	"strings"

	"github.com/sandboxd/sandboxd/api"
)

// Setup is what an agent applies before anything else has run.
type Setup struct {
	// Filter is the syscall list, as the kernel takes it. The daemon compiles it, so the agent needs no table of calls.
	Filter     []byte
	Filesystem *api.Filesystem // nil for no Landlock rules
	Writable   []api.Tmpfs
	Disk       *Disk // nil for a read-only root
	Debug      bool
	Reuse      bool // the container may be scrubbed
}

// Setup has the agent confine itself, and returns what it then sees.
// From then on the client lets in only as much at once as the sandbox's memory can take.
func (c *Client) Setup(ctx context.Context, setup Setup) (Report, error) {
	patience := c.patience()
	if setup.Disk != nil {
		patience = stall // giving the image's workspace to its user copies it
	}
	report, err := call[Report](ctx, c, patience, Request{Op: OpSetup, Setup: setup})
	if problem, ok := errors.AsType[*api.Error](err); ok && problem.Code == api.CodeConflict {
		return report, api.Errorf(api.CodeUnenforceable, "%s", problem.Detail) // which an agent may not say itself
	}
	if err == nil {
		c.room.Store(newRoom(SizesFor(report.MemoryBytes)))
	}
	return report, err
}

// Report is what the agent sees of its own confinement.
type Report struct {
	Status      map[string]string // the lines of /proc/self/status that matter
	Mounts      []Mount
	Devices     []Device          // those in /dev, and those that are mounted elsewhere
	RootLayer   string            // the host's path of the root's top layer, if the mount table gives it
	RealPaths   map[string]string // where each writable place is, links in the image resolved
	MemoryBytes int64             // for this and the next three, -1 means no limit or no answer
	SwapBytes   int64
	CPUs        float64
	Pids        int64
	Interfaces  []string // those that are up
	Routes      []string // the interfaces of routes, loopback aside
	RootWrite   string   // the errno of a write to the root
	Ptrace      string   // the errno of ptrace under the engine's filter alone
	Userfaultfd string   // likewise; a pod's filter allows ptrace
	IPv6        string   // the errno of opening such a socket
	SetID       string   // the errno of making no file setuid
	Fallocate   string   // the errno of taking space in no file
	Quota       string   // what came of trying a hard quota
	Debug       Debug
	Filter      Filter
	Landlock    Landlock
	Evidence    Evidence // what each scrub must show again; nil without Reuse
	Inside      Inside
}

// Inside is what an agent under gVisor finds out by asking and trying, since no file shows it.
type Inside struct {
	NoNewPrivileges, SeccompMode int
	Pids                         int64  // the hard RLIMIT_NPROC
	ForkPastLimit                string // the errno of a fork under a soft one of 0
}

// UpperLayer returns the host's path of an overlay's top layer, given the options in a table of mounts.
func UpperLayer(options string) string {
	for option := range strings.SplitSeq(options, ",") {
		if path, found := strings.CutPrefix(option, "upperdir="); found {
			return strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\054`, ",", `\134`, `\`).Replace(path)
		}
	}
	return ""
}

// Mount is one line of the mount table. One that another covers is left out.
type Mount struct {
	Path, Type string
	Writable   bool
	SizeBytes  int64 // of a writable tmpfs
}

// Device is a device's file.
type Device struct {
	Path         string
	Block        bool
	Major, Minor uint32
}

// UsualDevices are those that every container has. None leads to hardware or holds data.
func UsualDevices() []Device {
	return []Device{
		{Path: "/dev/full", Major: 1, Minor: 7},
		{Path: "/dev/null", Major: 1, Minor: 3},
		{Path: "/dev/pts/ptmx", Major: 5, Minor: 2},
		{Path: "/dev/random", Major: 1, Minor: 8},
		{Path: "/dev/tty", Major: 5, Minor: 0},
		{Path: "/dev/urandom", Major: 1, Minor: 9},
		{Path: "/dev/zero", Major: 1, Minor: 5},
	}
}

// Calls that the syscall list refuses and an engine's own filter does not: one
// that is not listed, and two that are listed with conditions.
const (
	ProbeUnlisted = "vmsplice"
	ProbeSocket   = "socket"
	ProbeOnAgent  = "sched_setparam"
	ProbeLimits   = "prlimit64" // in place of the last, under gVisor
)

// Filter says whether the syscall list is in force.
type Filter struct {
	// Answers has, for each probe, the different errnos that several threads got.
	Answers map[string][]string
	Failure string
}

// Landlock says how much of a filesystem policy is in force.
type Landlock struct {
	ABI     int
	Missing []string
	Probe   string // the errno of opening a path that no rule names
	Failure string
}
