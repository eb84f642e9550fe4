package docker

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
	"github.com/sandboxd/sandboxd/containers/link"
)

// Start creates and starts a container, and waits for its agent.
func (e *Engine) Start(ctx context.Context, spec containers.Spec) (containers.Instance, error) {
	if spec.Disk == nil && (spec.UID == 0 || spec.GID == 0) || spec.Disk != nil && spec.Project != nil {
		return nil, api.Errorf(api.CodeUnenforceable, "a container runs as root only on a disk, and one with a disk gets no project")
	}
	if err := checkProject(spec); err != nil {
		return nil, err
	}
	docker, err := e.connectToCapableHost(ctx, spec.Runtime)
	if err != nil {
		return nil, err
	}
	defer e.summonWitness(ctx, spec)()
	listener, err := e.site.prepareFor(spec)
	if err != nil {
		return nil, api.Errorf(api.CodeStoreUnavailable, "cannot write to the state directory: %v", err)
	}
	// The agent's connections are accepted before any untrusted code runs. No socket is left for another.
	defer os.Remove(filepath.Join(e.site.linkDir(spec.SandboxID), link.SocketName))
	defer listener.Close()

	// Docker carries on with a call that is abandoned, and could then make the
	// container after our Remove. So a hang-up waits for the call in flight.
	callCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), changeTimeout)
	defer cancel()
	id, err := e.create(callCtx, docker, spec)
	if err != nil {
		return nil, err
	}
	if err := e.checkAgentPath(callCtx, docker, id, spec.ImageID); err != nil {
		return nil, err
	}
	if err := e.checkAccounts(callCtx, docker, id, spec.ImageID); err != nil {
		return nil, err
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if err := docker.ContainerStart(callCtx, id, container.StartOptions{}); err != nil {
		return nil, docker.host.explainDenial(e.failed(docker, "start the container", err))
	}
	conn, found, err := e.awaitAgent(callCtx, docker, id, spec.Runtime, listener)
	if err != nil {
		return nil, err
	}
	peer := peerOf(conn)
	agent, err := openLink(conn, listener, spec.Runtime)
	if err != nil {
		return nil, api.Errorf(api.CodeInternal, "the link to the container's agent did not open: %v", err)
	}
	return e.finishStart(callCtx, &instance{engine: e, id: id, spec: spec, link: agent, record: found}, peer)
}

func (e *Engine) connectToCapableHost(ctx context.Context, runtime string) (*connection, error) {
	docker, err := e.connect(ctx)
	if err == nil && (len(docker.host.missing()) > 0 || docker.host.runtimeFault(runtime) != "") {
		docker, err = e.connectAfresh(ctx) // it may have been put right
	}
	if err != nil {
		return nil, err
	}
	if missing := docker.host.missing(); len(missing) > 0 {
		return nil, api.Errorf(api.CodeUnenforceable,
			"this host lacks %s, so a sandbox cannot be confined; see `sandboxctl doctor`", strings.Join(missing, " and "))
	}
	if fault := docker.host.runtimeFault(runtime); fault != "" {
		return nil, api.Errorf(api.CodeUnenforceable, "runtime: %s; ask an admin to %s", fault, docker.host.runtimeAdvice(runtime))
	}
	return docker, nil
}

// create returns the new container's id.
func (e *Engine) create(ctx context.Context, docker *connection, spec containers.Spec) (string, error) {
	image, err := e.imageByID(ctx, docker, spec.ImageID)
	if err != nil {
		return "", err
	}
	config, host := e.site.settings(spec, docker.host, image)
	if err := e.probeAccounts(ctx, docker, spec, config, *host); err != nil {
		return "", err
	}
	created, err := docker.ContainerCreate(ctx, config, host, nil, nil, e.site.name(spec.SandboxID))
	if err != nil {
		return "", e.failed(docker, "create the container", err)
	}
	if len(created.Warnings) == 0 {
		return created.ID, nil
	}
	// Docker drops a limit that it cannot enforce, and only warns. Its record shows whether this warning is one of those.
	inspected, err := docker.ContainerInspect(ctx, created.ID)
	if err != nil {
		return "", e.failed(docker, "describe the container", err)
	}
	if !newRecord(inspected).hasLimits(containers.HostLimits(spec.Runtime, spec.Limits)) {
		return "", api.Errorf(api.CodeUnenforceable, "Docker cannot enforce a limit: %s", strings.Join(created.Warnings, " "))
	}
	return created.ID, nil
}

// openLink asks for no heartbeat: the kernel reports the end of a Unix socket at once.
func openLink(conn *net.UnixConn, listener *net.UnixListener, runtime string) (*link.Client, error) {
	// So that an upload's frame goes in one write, as far as the host allows.
	const writeBuffer = 1 << 20
	_ = conn.SetWriteBuffer(writeBuffer)
	return link.NewClient(conn, link.Terms{Slow: containers.IsGVisor(runtime), Bypass: func() (net.Conn, error) {
		_ = listener.SetDeadline(time.Now().Add(link.Patience))
		bypass, err := listener.AcceptUnix()
		if err != nil {
			return nil, err
		}
		_ = bypass.SetWriteBuffer(writeBuffer)
		return bypass, nil
	}})
}

// prepareFor makes what one container mounts, and listens for its agent.
func (s site) prepareFor(spec containers.Spec) (*net.UnixListener, error) {
	listener, err := listenForAgent(s.linkDir(spec.SandboxID))
	if err != nil {
		return nil, err
	}
	if etc, own := s.etcDir(spec); own {
		if err := writeEtc(etc, spec); err != nil {
			_ = listener.Close()
			return nil, err
		}
	}
	return listener, nil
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
func (e *Engine) awaitAgent(ctx context.Context, docker *connection, id, runtime string, listener *net.UnixListener) (*net.UnixConn, record, error) {
	for {
		inspected, err := docker.ContainerInspect(ctx, id)
		if errdefs.IsNotFound(err) || err == nil && (inspected.ContainerJSONBase == nil || inspected.State == nil || !inspected.State.Running) {
			return nil, record{}, api.Errorf(api.CodeInternal, "the container ended before its agent connected; %s", docker.host.agentAdvice(runtime))
		} else if err != nil {
			return nil, record{}, e.failed(docker, "start the container's agent", err)
		}
		_ = listener.SetDeadline(time.Now().Add(500 * time.Millisecond))
		conn, err := listener.AcceptUnix()
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			return conn, newRecord(inspected), err
		}
	}
}
