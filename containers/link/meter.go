package link

import (
	"context"
	"errors"
	"time"
)

// FileBytes is the least that a file counts for, since empty ones use up a filesystem too.
const FileBytes = 4 << 10

// Metered names a container to a meter, which is the agent's program at the end of a link of its own, outside every sandbox.
type Metered struct {
	// PID is a process of the host whose root is the container's.
	PID int
	// Holders are the host's processes that hold its files, if it has no /proc on the host.
	Holders []int
	// BasePID is that of the container to compare it with.
	BasePID int
	// Layer is its writable layer, as the meter sees it.
	Layer       string
	EnoughBytes int64
}

// DiskUse is what a container has on its disk.
type DiskUse struct {
	Bytes int64
	// Hidden says that it also holds descriptors that cannot be looked at, in a socket's queue.
	Hidden bool
	// FilledBytes is what its named files would take with their holes filled, and LargeHoles says that one may have [LargeHoleBytes].
	FilledBytes int64
	LargeHoles  bool
	// Took is the CPU time that the count cost the container, if that counted its own disk.
	Took time.Duration
}

// CPU asks a meter for the time that a container has used.
func (c *Client) CPU(ctx context.Context, container Metered) (time.Duration, error) {
	return call[time.Duration](ctx, c, Patience, Request{Op: OpCPU, Metered: &container})
}

// Measure has a meter walk a container's disk, for as long as ctx lasts.
func (c *Client) Measure(ctx context.Context, container Metered) (DiskUse, error) {
	return call[DiskUse](ctx, c, 0, Request{Op: OpMeasure, Metered: &container})
}

// HostProcess is what the host's /proc shows of a process.
type HostProcess struct {
	Argv           []string
	Status, Cgroup string // those files
	RootLayer      string // as in a Report
}

// Describe has a meter look at some of the host's processes, and returns as many.
func (c *Client) Describe(ctx context.Context, pids []int) ([]HostProcess, error) {
	seen, err := call[[]HostProcess](ctx, c, Patience, Request{Op: OpDescribe, Metered: &Metered{Holders: pids}})
	if err == nil && len(seen) != len(pids) {
		return nil, errors.New("the meter left a process out")
	}
	return seen, err
}
