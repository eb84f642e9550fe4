// Package daemon turns a configuration into a running service, and stops it.
// It is not a public API.
package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/sandboxd/sandboxd/daemon/internal/config"
	"github.com/sandboxd/sandboxd/daemon/internal/gate"
	"github.com/sandboxd/sandboxd/daemon/internal/health"
	"github.com/sandboxd/sandboxd/daemon/internal/jobs"
	"github.com/sandboxd/sandboxd/daemon/internal/server"
	"github.com/sandboxd/sandboxd/daemon/internal/service"
	"github.com/sandboxd/sandboxd/daemon/internal/snapshots"
	"github.com/sandboxd/sandboxd/systemd"
)

const (
	// savePatience is how long a stop waits for the saves of sandboxes that have a persist. The unit's TimeoutStopSec is above it.
	savePatience = 5 * time.Minute
	// stopPatience is how long it then waits for Docker to confirm the removals.
	stopPatience = 20 * time.Second
	// replyPatience is how long the last replies then have to go out.
	replyPatience = 2 * time.Second
)

// Options say where a daemon keeps its things.
type Options struct {
	// Config names a file that must exist. If empty, DefaultConfig or none is used.
	Config   string
	Socket   string
	StateDir string
	Version  string
	Log      *logrus.Logger
}

// Sweep removes what a daemon that is no longer running has left. It first saves the disks of sandboxes that had a persist.
func Sweep(ctx context.Context, options Options) error {
	// No configuration is read, so that a bad one cannot keep containers alive. But only that says where a cluster is.
	current, err := config.Parse("")
	if hasClusterMark(options.StateDir) {
		current, err = loadConfig(options.Config)
	}
	if err != nil {
		return err
	}
	state, err := openState(options, func() *config.Config { return current })
	if err != nil {
		return err
	}
	err = state.sandboxes.Sweep(ctx)
	// The sweep has begun the saves of the disks that were left.
	err = cmp.Or(err, state.endSandboxes(ctx), state.templates.Tidy(ctx))
	if err == nil {
		err = state.engine.Clear()
	}
	return errors.Join(err, state.close())
}

// endSandboxes waits a bounded time for their saves, and then for their removal.
func (s *state) endSandboxes(ctx context.Context) error {
	saves, cancel := context.WithTimeout(ctx, savePatience)
	defer cancel()
	s.sandboxes.EndAll(saves)
	removals, cancel := context.WithTimeout(ctx, stopPatience)
	defer cancel()
	return s.sandboxes.Stop(removals)
}

type daemon struct {
	Options
	*state
	jobs    *jobs.Queue
	gate    *gate.Gate
	service *service.Service
	config  atomic.Pointer[config.Config]
	// refusedReload is why the last reload was refused, or nil.
	refusedReload atomic.Pointer[error]
	// mounted is the version of the configuration's volume that was last read, if it is on one.
	mounted string
}

// Run serves until ctx ends, and then removes every sandbox. Each value on
// reloads makes it read the configuration again.
func Run(ctx context.Context, options Options, reloads <-chan os.Signal) (err error) {
	d := &daemon{Options: options}
	d.mounted = mountedVersion(options.Config)
	if err := errors.Join(checkSocketPath(options.Socket), d.load()); err != nil {
		return err
	}
	if d.state, err = openState(options, d.config.Load); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, d.close()) }()
	passedLocal, passedNetwork, err := systemd.Listeners()
	if err != nil {
		return err
	}
	socket, err := listen(options.Socket, passedLocal)
	if err != nil {
		return err
	}
	defer socket.release()
	network, err := listenOnNetwork(d.config.Load().Listen, passedNetwork)
	if err != nil {
		return err
	}
	if d.jobs, err = jobs.Open(jobs.Options{
		StateDir: d.dir, Sandboxes: d.sandboxes, Events: d.events, Budget: d.budget, Config: d.config.Load, LogFor: d.telemetry.LogFor,
		Private: []string{d.dir, socket.Addr().String(), cmp.Or(d.Config, DefaultConfig)},
	}); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, d.jobs.Close()) }()
	api, err := d.newServer(portOf(network))
	if err != nil {
		return err
	}

	// Callers wait in the socket's backlog meanwhile. If Docker is away, they
	// are served anyway, and told so.
	if err := d.sandboxes.AwaitSweep(ctx); err != nil {
		d.Log.WithError(err).Warn("cannot take work yet")
	}
	var workers sync.WaitGroup
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	workers.Go(func() { stop(api.HTTP.Serve(api.Listen(socket))) })
	servers := []*http.Server{api.HTTP}
	if network != nil {
		remote := d.networkServer(api)
		servers = append(servers, remote)
		workers.Go(func() { stop(remote.Serve(d.gate.Listen(network))) })
		d.telemetry.WatchNetwork(d.gate.Connections)
		d.Log.WithField("address", network.Addr().String()).Info("listening on the network")
	}
	workers.Go(func() { d.sandboxes.Maintain(ctx) })
	workers.Go(func() { d.jobs.Maintain(ctx) })
	workers.Go(func() { d.images.Maintain(ctx) })
	workers.Go(func() { d.templates.Maintain(ctx) })
	workers.Go(func() { systemd.Watchdog(ctx, func(ctx context.Context) error { return answers(ctx, socket.Addr()) }) })
	d.Log.WithFields(logrus.Fields{"socket": socket.Addr().String(), "instance": d.registry.Instance(), "version": d.Version}).Info("listening")
	d.supervise(ctx, reloads)

	systemd.Stopping()
	d.stop(servers)
	workers.Wait()
	if failure, ok := errors.AsType[*net.OpError](context.Cause(ctx)); ok {
		return fmt.Errorf("serve: %w", failure)
	}
	return nil
}

func (d *daemon) newServer(networkPort uint16) (*server.Server, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	if err := d.engine.Prepare(filepath.Join(filepath.Dir(self), "sandbox-agent")); err != nil {
		return nil, err
	}
	store, err := snapshots.Open(filepath.Join(d.dir, "snapshots"), d.config.Load, d.budget)
	if err != nil {
		return nil, err
	}
	d.telemetry.Watch(d.sandboxes.Stats)
	d.telemetry.WatchJobs(d.jobs.Stats)
	d.telemetry.WatchDaemon(d.budget.Held, d.reloadFault)
	checker := health.New(health.Options{
		Engine: d.engine, Sandboxes: d.sandboxes, ProbeState: d.probe, ReloadFault: d.reloadFault, HostMemoryBytes: d.memory.hostBytes,
	})
	d.service = service.New(service.Options{
		Sandboxes: d.sandboxes, Snapshots: store, Templates: d.templates, Images: d.images, Jobs: d.jobs, Events: d.events, Health: checker, Budget: d.budget,
		Config: d.config.Load, Version: d.Version, Instance: d.registry.Instance(), NetworkPort: networkPort,
	})
	d.gate = gate.New(d.config.Load, d.budget)
	return server.New(d.service, d.gate, d.telemetry, d.Log), nil
}

// supervise reloads, and keeps systemd told, until ctx ends.
func (d *daemon) supervise(ctx context.Context, reloads <-chan os.Signal) {
	ticker := time.NewTicker(2 * time.Second)
	defer ticker.Stop()
	for swept, last := d.sandboxes.Swept(), ""; ; {
		status := "Waiting for " + d.engine.Describe().Name + ", to remove what the last run left"
		if swept == nil {
			status = d.status()
		}
		if status != last {
			systemd.Status(status)
			last = status
		}
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			if now := mountedVersion(d.Config); now != d.mounted {
				d.mounted = now
				d.reload()
			}
		case <-swept:
			swept = nil
			systemd.Ready()
			d.Log.Info("ready")
		case <-reloads:
			d.reload()
		}
	}
}

func (d *daemon) status() string {
	stats := d.sandboxes.Stats()
	status := fmt.Sprintf("Sandboxes: %d live, %d being removed, %d warm", stats.Admitted, stats.Stopping, stats.Pooled)
	if queue := d.jobs.Stats(); queue != (jobs.Stats{}) {
		status += fmt.Sprintf("; jobs: %d queued, %d running", queue.Queued, queue.Running)
	}
	if stats.Draining {
		status += "; draining"
	}
	if fault := d.reloadFault(); fault != nil {
		status += "; reload refused: " + fault.Error()
	}
	return status
}
