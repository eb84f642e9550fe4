package docker

import (
	"context"
	"net"
	"os"
	"strconv"
	"time"

	"github.com/docker/docker/api/types/events"
	"github.com/docker/docker/api/types/filters"
	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
	"github.com/sandboxd/sandboxd/containers/link"
	"github.com/sandboxd/sandboxd/seccomp"
)

// instance is a [containers.Instance].
type instance struct {
	engine *Engine
	id     string
	spec   containers.Spec
	link   *link.Client
	record record
	// exited is nil if the daemon cannot see the agent from its PID namespace.
	exited <-chan struct{}
}

func (i *instance) ID() string              { return i.id }
func (i *instance) Link() *link.Client      { return i.link }
func (i *instance) Exited() <-chan struct{} { return i.exited }

func (i *instance) Checks(want api.Policy) []api.Check {
	return i.record.checks(want, seccomp.Digest(i.engine.site.denials[want.Debug]))
}

// Usage asks the agent, which reads the cgroup, and so keeps Docker off the path of a listing.
func (i *instance) Usage(ctx context.Context) (link.Usage, error) { return i.link.Usage(ctx) }

// onHost names the container to a meter.
func (i *instance) onHost() link.Metered { return link.Metered{PID: i.record.PID} }

func (i *instance) Ending(ctx context.Context) containers.Ending {
	if i.engine.outOfMemory(ctx, i.id, i.spec.Keep) {
		return containers.Ending{Reason: api.EndOOMKilled}
	}
	return containers.Ending{Reason: api.EndLost}
}

// outOfMemory says whether a container that has just ended was ended by the
// kernel for lack of memory. AutoRemove takes its record and its cgroup, so
// only Docker's recent events can tell. In doubt the answer is no.
func (e *Engine) outOfMemory(ctx context.Context, containerID string, kept bool) bool {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout) // a busy Docker reports a death seconds late
	defer cancel()
	docker, err := e.connect(ctx)
	if err != nil {
		return false
	}
	messages, failed := docker.Events(ctx, events.ListOptions{
		Since:   strconv.FormatInt(time.Now().Add(-10*time.Second).Unix(), 10),
		Filters: filters.NewArgs(filters.Arg("container", containerID)),
	})
	var oom, killed bool
	var settled <-chan time.Time
	for !oom || !killed {
		select {
		case <-settled:
			return false
		case <-failed:
			return false
		case message := <-messages:
			switch message.Action {
			case events.ActionOOM:
				oom = true
			case events.ActionDie:
				killed = message.Actor.Attributes["exitCode"] == "137"
				if kept { // no removal follows, and word of the cause may
					settled = time.After(250 * time.Millisecond)
				}
			case events.ActionKill, events.ActionDestroy:
				return false
			}
		}
	}
	return true
}

// peerOf returns the process at a socket's other end, or 0 if the daemon cannot see it from its PID namespace.
func peerOf(conn *net.UnixConn) (pid int) {
	if raw, err := conn.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			if peer, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED); err == nil {
				pid = int(peer.Pid)
			}
		})
	}
	return pid
}

// watchProcess follows a container's first process through a pidfd. The kernel ends PID 1
// last, so its exit shows that the workload is dead, with no help from Docker.
func watchProcess(pid int) <-chan struct{} {
	pidfd, err := unix.PidfdOpen(pid, unix.PIDFD_NONBLOCK)
	if err != nil {
		return nil
	}
	exited := make(chan struct{})
	go func() {
		file := os.NewFile(uintptr(pidfd), "pidfd")
		defer file.Close()
		raw, _ := file.SyscallConn()
		if raw.Read(func(fd uintptr) bool {
			n, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
			return n > 0
		}) == nil {
			close(exited)
		}
	}()
	return exited
}
