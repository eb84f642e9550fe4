package containers

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers/link"
)

// Container is a started container in which only the agent has run.
type Container struct {
	ID string
	// Link is the byte stream to the agent. Closing it ends the container.
	Link io.ReadWriteCloser
	// Bypass is the link's second stream, for uploads.
	Bypass net.Conn
	Record Record
	// Exited is closed when the kernel says that all of the container's processes
	// are dead. It is nil if the daemon cannot see them from its PID namespace.
	Exited <-chan struct{}
}

// Launch creates and starts a container, and waits for its agent. After a
// failure the caller must call Remove, since a part may have been made.
func (e *Engine) Launch(ctx context.Context, spec Spec) (*Container, error) {
	if spec.UID == 0 || spec.GID == 0 {
		return nil, errors.New("a container never runs as root")
	}
	release, err := take(ctx, e.launches)
	if err != nil {
		return nil, err
	}
	defer release()
	docker, err := e.connect(ctx)
	if err == nil && len(docker.host.Missing()) > 0 {
		docker, err = e.connectAfresh(ctx) // it may have been put right
	}
	if err != nil {
		return nil, err
	}
	if missing := docker.host.Missing(); len(missing) > 0 {
		return nil, api.Errorf(api.CodeUnenforceable,
			"this host lacks %s, so a sandbox cannot be confined; see `sandboxctl doctor`", strings.Join(missing, " and "))
	}

	dir := e.site.linkDir(spec.SandboxID)
	listener, err := listenForAgent(dir)
	if err != nil {
		return nil, api.Errorf(api.CodeStoreUnavailable, "cannot write to the state directory: %v", err)
	}
	// The agent's connections are accepted before any untrusted code runs. No socket is left for another.
	defer os.Remove(filepath.Join(dir, link.SocketName))
	defer listener.Close()
	if etc, own := e.site.etcDir(spec); own {
		if err := writeEtc(etc, spec.UID, spec.GID); err != nil {
			return nil, api.Errorf(api.CodeStoreUnavailable, "cannot write to the state directory: %v", err)
		}
	}

	// Docker carries on with a call that is abandoned, and could then make the
	// container after our Remove. So a hang-up waits for the call in flight.
	callCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), changeTimeout)
	defer cancel()
	config, host := e.site.settings(spec)
	created, err := docker.ContainerCreate(callCtx, config, host, nil, nil, e.site.name(spec.SandboxID))
	if err != nil {
		return nil, e.failed(docker, "create the container", err)
	}
	for _, warning := range created.Warnings {
		if text := strings.ToLower(warning); strings.Contains(text, "discard") || strings.Contains(text, "limit") {
			return nil, api.Errorf(api.CodeUnenforceable, "Docker cannot enforce a limit: %s", warning)
		}
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if err := docker.ContainerStart(callCtx, created.ID, container.StartOptions{}); err != nil {
		return nil, e.failed(docker, "start the container", err)
	}
	conn, record, err := e.awaitAgent(callCtx, docker, created.ID, listener)
	if err != nil {
		return nil, err
	}
	_ = listener.SetDeadline(time.Now().Add(link.Patience))
	bypass, err := listener.AcceptUnix()
	if err != nil {
		_ = conn.Close()
		return nil, api.Errorf(api.CodeInternal,
			"the agent's second connection failed: %v; if that repeats, check that sandboxd and sandbox-agent are of one release", err)
	}
	// So that an upload's frame goes in one write, as far as the host allows.
	_ = errors.Join(conn.SetWriteBuffer(1<<20), bypass.SetWriteBuffer(1<<20))
	return &Container{ID: created.ID, Link: conn, Bypass: bypass, Record: record, Exited: watchPeer(conn)}, nil
}

func listenForAgent(dir string) (*net.UnixListener, error) {
	if err := errors.Join(os.Mkdir(dir, 0o755), os.Chmod(dir, 0o755)); err != nil {
		return nil, err
	}
	handle, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	defer handle.Close()
	// Through the descriptor, because a socket's path may be only 107 bytes long.
	path := fmt.Sprintf("/proc/self/fd/%d/%s", handle.Fd(), link.SocketName)
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
	if err != nil {
		return nil, err
	}
	listener.SetUnlinkOnClose(false)
	if err := os.Chmod(path, 0o666); err != nil {
		_ = listener.Close()
		return nil, err
	}
	return listener, nil
}

// awaitAgent reads Docker's record while the agent starts, and again now and
// then, so that an agent that died is an error at once.
func (e *Engine) awaitAgent(ctx context.Context, docker *connection, id string, listener *net.UnixListener) (*net.UnixConn, Record, error) {
	for {
		inspected, err := docker.ContainerInspect(ctx, id)
		if errdefs.IsNotFound(err) || err == nil && (inspected.ContainerJSONBase == nil || inspected.State == nil || !inspected.State.Running) {
			return nil, Record{}, api.Errorf(api.CodeInternal,
				"the container ended before its agent connected; check that the state directory allows execution and that Docker can read it")
		} else if err != nil {
			return nil, Record{}, e.failed(docker, "start the container's agent", err)
		}
		_ = listener.SetDeadline(time.Now().Add(500 * time.Millisecond))
		conn, err := listener.AcceptUnix()
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			return conn, newRecord(inspected), err
		}
	}
}

// watchPeer follows the agent through a pidfd. The kernel ends PID 1 last, so
// its exit shows that the workload is dead, with no help from Docker.
func watchPeer(conn *net.UnixConn) <-chan struct{} {
	pidfd := -1
	if raw, err := conn.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			if peer, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED); err == nil {
				pidfd, _ = unix.PidfdOpen(int(peer.Pid), unix.PIDFD_NONBLOCK)
			}
		})
	}
	if pidfd < 0 {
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
