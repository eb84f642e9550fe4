package link

import (
	"context"

	"github.com/sandboxd/sandboxd/api"
)

// Setup applies the policy's filesystem rules, if any, and returns what the agent sees.
func (c *Client) Setup(ctx context.Context, policy api.Policy) (Report, error) {
	return call[Report](ctx, c, Patience, Request{Op: OpSetup, Filesystem: policy.Filesystem, Writable: policy.Writable})
}

// Report is what the agent sees of its own confinement.
type Report struct {
	Status      map[string]string // the lines of /proc/self/status that matter
	Mounts      []Mount
	RealPaths   map[string]string // where each writable place is, links in the image resolved
	MemoryBytes int64             // for this and the next three, -1 means no limit or no answer
	SwapBytes   int64
	CPUs        float64
	Pids        int64
	Interfaces  []string // those that are up
	Routes      []string // the interfaces of routes, loopback aside
	RootWrite   string   // the errno of a write to the root
	Ptrace      string   // the errno of a syscall that Docker allows and we do not
	SetID       string   // the errno of making no file setuid
	Landlock    Landlock
}

// Mount is one line of the mount table.
type Mount struct {
	Path, Type string
	Writable   bool
	SizeBytes  int64 // of a writable tmpfs
}

// Landlock says how much of a filesystem policy is in force.
type Landlock struct {
	ABI     int
	Missing []string
	Probe   string // the errno of opening a path that no rule names
	Failure string
}
