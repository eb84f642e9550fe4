package containers

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"sync/atomic"
	"time"

	"github.com/docker/docker/api/types/versions"
	"github.com/docker/docker/client"
	"golang.org/x/sync/singleflight"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/seccomp"
)

const (
	oldestAPI = "1.41" // Docker 20.10
	// queryTimeout bounds calls that only read, and changeTimeout those that act.
	queryTimeout  = 8 * time.Second
	changeTimeout = 45 * time.Second
)

// Engine runs containers on one Docker daemon, found through DOCKER_HOST. It
// touches only those that carry its instance's label.
type Engine struct {
	site          site
	seccompDigest string
	writerDigest  string
	current       atomic.Pointer[connection]
	calls         singleflight.Group
	dials         atomic.Uint64 // how many have begun
	// Bursts wait here: Docker gets no faster with more at once, and would miss our deadlines.
	launches, removals chan struct{}
}

// connection is a client with its version negotiated, and what it found.
type connection struct {
	*client.Client
	host Host
}

// Host is what Docker says of itself and its machine.
type Host struct {
	api.Host
	// Untested names parts of the set-up that sandboxd has not been tested with.
	Untested []string
}

// Missing lists what a sandbox needs and the host cannot enforce.
func (h Host) Missing() []string {
	var missing []string
	for _, need := range []struct {
		name string
		met  bool
	}{
		{"the memory controller", h.MemoryLimit}, {"swap accounting", h.SwapLimit},
		{"the cpu controller", h.CPULimit}, {"the pids controller", h.PidsLimit}, {"seccomp", h.Seccomp},
	} {
		if !need.met {
			missing = append(missing, need.name)
		}
	}
	return missing
}

// NewEngine does not connect. dir is for the files that containers mount:
// dockerd must see it at the same path, so it cannot be under a private /tmp.
func NewEngine(instance, dir string) (*Engine, error) {
	profile, digest, err := seccomp.Encode(runtime.GOARCH)
	if err != nil {
		return nil, err
	}
	writerProfile, writerDigest, err := seccomp.EncodeWithoutSetID(runtime.GOARCH)
	if err != nil {
		return nil, err
	}
	width := min(max(2*runtime.NumCPU(), 4), 32)
	return &Engine{
		site:          site{instance: instance, dir: dir, seccomp: profile, writerSeccomp: writerProfile},
		seccompDigest: digest,
		writerDigest:  writerDigest,
		launches:      make(chan struct{}, width),
		removals:      make(chan struct{}, 2*width),
	}, nil
}

// Seccomp returns the digest of the syscall policy that containers get.
func (e *Engine) Seccomp() string { return e.seccompDigest }

// Host asks Docker afresh, and so notices an engine that was swapped for another.
func (e *Engine) Host(ctx context.Context) (Host, error) {
	docker, err := e.connectAfresh(ctx)
	if err != nil {
		return Host{}, err
	}
	return docker.host, nil
}

func (e *Engine) connect(ctx context.Context) (*connection, error) {
	if docker := e.current.Load(); docker != nil {
		return docker, nil
	}
	return e.reconnect(ctx)
}

// reconnect makes a new connection, or shares one that is being made.
func (e *Engine) reconnect(ctx context.Context) (*connection, error) {
	made, err := e.shareDial(ctx)
	return made.docker, err
}

// connectAfresh is reconnect, but takes no answer that Docker may have given before this call.
func (e *Engine) connectAfresh(ctx context.Context) (*connection, error) {
	earlier := e.dials.Load()
	made, err := e.shareDial(ctx)
	if ctx.Err() == nil && made.number <= earlier {
		return e.reconnect(ctx)
	}
	return made.docker, err
}

type dialed struct {
	docker *connection
	number uint64
}

func (e *Engine) shareDial(ctx context.Context) (dialed, error) {
	return shared(ctx, &e.calls, "connect", func() (dialed, error) {
		number := e.dials.Add(1)
		docker, err := dial()
		if old := e.current.Swap(docker); old != nil {
			_ = old.Close() // idle connections only
		}
		return dialed{docker, number}, err
	})
}

// shared runs one call for all who ask meanwhile. Each may stop waiting alone.
func shared[T any](ctx context.Context, group *singleflight.Group, key string, call func() (T, error)) (value T, err error) {
	select {
	case result := <-group.DoChan(key, func() (any, error) { return call() }):
		return result.Val.(T), result.Err
	case <-ctx.Done():
		return value, ctx.Err()
	}
}

func dial() (_ *connection, err error) {
	docker, err := client.NewClientWithOpts(client.WithTLSClientConfigFromEnv(), client.WithHostFromEnv())
	if err != nil {
		return nil, api.Errorf(api.CodeEngineUnavailable, "DOCKER_HOST is not usable: %v", err)
	}
	defer func() {
		if err != nil {
			_ = docker.Close()
		}
	}()
	ctx, cancel := context.WithTimeout(context.Background(), queryTimeout)
	defer cancel()
	ping, err := docker.Ping(ctx)
	if err != nil {
		return nil, unavailable(docker, "answer", err)
	}
	if versions.LessThan(ping.APIVersion, oldestAPI) {
		return nil, api.Errorf(api.CodeEngineUnavailable,
			"Docker at %s is too old: it offers API %q, and sandboxd needs %s (Docker 20.10) or later; upgrade Docker",
			docker.DaemonHost(), ping.APIVersion, oldestAPI)
	}
	docker.NegotiateAPIVersionPing(ping)
	info, err := docker.Info(ctx)
	if err != nil {
		return nil, unavailable(docker, "describe itself", err)
	}

	host := Host{Host: api.Host{
		DockerVersion: info.ServerVersion, APIVersion: docker.ClientVersion(), CgroupVersion: info.CgroupVersion, CPUs: info.NCPU,
		MemoryLimit: info.MemoryLimit, SwapLimit: info.SwapLimit, CPULimit: info.CPUCfsQuota && info.CPUCfsPeriod, PidsLimit: info.PidsLimit,
	}}
	untested := func(found bool, name string) {
		if found {
			host.Untested = append(host.Untested, name)
		}
	}
	for _, option := range info.SecurityOptions {
		name, _, _ := strings.Cut(strings.TrimPrefix(option, "name="), ",")
		host.Seccomp = host.Seccomp || name == "seccomp"
		host.AppArmor = host.AppArmor || name == "apparmor"
		untested(name == "selinux", "SELinux")
		untested(name == "rootless", "rootless Docker")
		untested(name == "userns", "user namespace remapping")
	}
	untested(info.DefaultRuntime != "runc", "the runtime "+info.DefaultRuntime)
	untested(strings.Contains(info.OperatingSystem, "Docker Desktop"), "Docker Desktop")
	untested(!strings.HasPrefix(docker.DaemonHost(), "unix://"), "a Docker that is not on a local socket")
	untested(runtime.GOARCH != "amd64", "the architecture "+runtime.GOARCH)
	return &connection{docker, host}, nil
}

// ErrRefused marks the failure of a call that Docker did answer.
var ErrRefused = errors.New("docker refused")

// Unreachable says whether err means only that Docker gave no answer, so that the same call may yet succeed.
func Unreachable(err error) bool {
	return api.CodeOf(err) == api.CodeEngineUnavailable && !errors.Is(err, ErrRefused) && !errors.Is(err, ErrNoImage)
}

// failed explains a call's failure, and drops the client: it negotiates only
// once, and the engine that answers next may be another.
func (e *Engine) failed(docker *connection, action string, err error) error {
	if errors.Is(err, context.Canceled) {
		return err
	}
	if e.current.CompareAndSwap(docker, nil) {
		_ = docker.Close()
	}
	return unavailable(docker.Client, action, err)
}

func unavailable(docker *client.Client, action string, err error) error {
	explain := func(advice string) error {
		return api.Errorf(api.CodeEngineUnavailable, "Docker at %s did not %s: %s", docker.DaemonHost(), action, advice)
	}
	switch {
	case errors.Is(err, os.ErrPermission):
		return explain("permission denied; add the daemon's user to the docker group")
	case errors.Is(err, context.DeadlineExceeded):
		return explain("it took too long; check that Docker is healthy")
	case client.IsErrConnectionFailed(err):
		return explain("it cannot be reached; start Docker, or set DOCKER_HOST")
	case strings.HasPrefix(err.Error(), "Error response from daemon"):
		return fmt.Errorf("%w: %w", ErrRefused, explain(err.Error()))
	}
	return explain(err.Error())
}

// take waits for a place in a queue.
func take(ctx context.Context, queue chan struct{}) (release func(), err error) {
	select {
	case queue <- struct{}{}:
		return func() { <-queue }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
