// Package meter measures and compares sandboxes' disks for the daemon, which may not read them.
// It runs in a container of its own that sees the host's processes and the engine's
// layers, and all that it looks at is hostile. In a pod, the agent runs it. It is not a public API.
package meter

import (
	"context"
	"errors"
	"fmt"
	"net"
	"path"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers/link"
)

// Run serves the daemon until the link closes.
func Run() error {
	conn, err := net.Dial("unix", path.Join(link.Dir, link.SocketName))
	if err != nil {
		return fmt.Errorf("reach the daemon: %w", err)
	}
	session, err := link.NewAgentSession(conn, nil, link.SizesFor(0))
	if err != nil {
		return fmt.Errorf("open the link: %w", err)
	}
	session.Serve(handle)
	return nil
}

func handle(request link.Request, stream *link.Stream) {
	ctx, abandon := context.WithCancel(context.Background())
	go func() { // ends with the stream, on which nothing more is sent
		defer abandon()
		_, _, _ = stream.Next()
	}()
	reply, err := perform(ctx, request, stream)
	if err != nil {
		_ = stream.SendJSON(link.KindError, api.Errorf(api.CodeInternal, "the meter failed: %v", err))
		return
	}
	_ = stream.SendJSON(link.KindReply, reply)
}

// perform's errors hold no name that a sandbox chose.
func perform(ctx context.Context, request link.Request, stream *link.Stream) (any, error) {
	if request.Metered == nil {
		return nil, errors.ErrUnsupported
	}
	if request.Op == link.OpDescribe {
		return describe(request.Metered.Holders), nil
	}
	root := fmt.Sprintf("/proc/%d/root", request.Metered.PID)
	if request.Op == link.OpCPU {
		return cpuTime(root + "/sys/fs/cgroup")
	}
	if request.Op == link.OpDifferences {
		return sendDifferences(*request.Metered, request.Sparse, untilDone{ctx, stream})
	}
	count := tally{ctx: ctx, enough: request.Metered.EnoughBytes}
	err := count.all(request.Metered.Layer, root+"/proc", request.Metered.Holders)
	return count.DiskUse, err
}

// all counts a directory, and then what is open. A file that is deleted in between is counted twice, and never missed.
func (t *tally) all(dir, proc string, holders []int) error {
	err := t.tree(dir)
	if err == nil {
		err = t.held(proc, holders)
	}
	if errors.Is(err, errEnough) {
		return nil
	}
	return err
}

// cpuTime reads a container's own view of its cgroup. Under v1 that is a tmpfs in which
// root may put links and files of its own, so none is followed, and only the kernel's is believed.
func cpuTime(cgroup string) (time.Duration, error) {
	for _, counter := range []struct {
		dir, file, prefix string
		unit              time.Duration
	}{
		{".", "cpu.stat", "usage_usec ", time.Microsecond},
		{"cpuacct", "cpuacct.usage", "", time.Nanosecond},
		{"cpu,cpuacct", "cpuacct.usage", "", time.Nanosecond},
	} {
		line, _, _ := strings.Cut(readCgroup(cgroup+"/"+counter.dir, counter.file), "\n")
		if count, err := strconv.ParseInt(strings.TrimPrefix(line, counter.prefix), 10, 64); err == nil {
			return time.Duration(count) * counter.unit, nil
		}
	}
	return 0, errors.New("no cgroup gives the container's CPU time")
}

// readCgroup returns the start of a file, or "" unless that is in a cgroup.
func readCgroup(dir, name string) string {
	handle, err := unix.Open(dir, unix.O_PATH|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return ""
	}
	defer func() { _ = unix.Close(handle) }()
	var filesystem unix.Statfs_t
	_ = unix.Fstatfs(handle, &filesystem) // a failure leaves no type
	if filesystem.Type != unix.CGROUP_SUPER_MAGIC && filesystem.Type != unix.CGROUP2_SUPER_MAGIC {
		return ""
	}
	file, err := unix.Openat(handle, name, unix.O_RDONLY, 0)
	if err != nil {
		return ""
	}
	defer func() { _ = unix.Close(file) }()
	var text [64]byte
	n, _ := unix.Read(file, text[:])
	return string(text[:max(n, 0)])
}
