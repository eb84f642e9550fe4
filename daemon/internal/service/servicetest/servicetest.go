// Package servicetest builds a whole service on the fake engine, for tests. It
// opens no socket, so it works on the real clock and in a bubble alike.
package servicetest

import (
	"cmp"
	"context"
	"errors"
	"net/netip"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sirupsen/logrus"
	logtest "github.com/sirupsen/logrus/hooks/test"

	"github.com/sandboxd/sandboxd/containers/fake"
	"github.com/sandboxd/sandboxd/daemon/internal/config"
	"github.com/sandboxd/sandboxd/daemon/internal/egress"
	"github.com/sandboxd/sandboxd/daemon/internal/events"
	"github.com/sandboxd/sandboxd/daemon/internal/fair"
	"github.com/sandboxd/sandboxd/daemon/internal/health"
	"github.com/sandboxd/sandboxd/daemon/internal/images"
	"github.com/sandboxd/sandboxd/daemon/internal/jobs"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
	"github.com/sandboxd/sandboxd/daemon/internal/registry"
	"github.com/sandboxd/sandboxd/daemon/internal/sandboxes"
	"github.com/sandboxd/sandboxd/daemon/internal/service"
	"github.com/sandboxd/sandboxd/daemon/internal/snapshots"
	"github.com/sandboxd/sandboxd/daemon/internal/templates"
)

// NoPool is a configuration under which every start is cold.
const NoPool = "profiles: {default: {pool: 0}}\n"

const (
	hostBytes    = 128 << 30
	stopPatience = 20 * time.Second
)

// Options say how a Daemon differs from the usual one.
type Options struct {
	// Config is the text of the configuration.
	Config string
	// Engine and Dir are new ones unless they are set, as for a restart.
	Engine *fake.Engine
	Dir    string
	WarmUp sandboxes.WarmUp
	// IdleCores is how many cores the host has to spare.
	IdleCores int
	// Observe sees each event.
	Observe func(events.Entry)
}

// Daemon is a service with all that is beneath it.
type Daemon struct {
	service.Options
	Service  *service.Service
	Engine   *fake.Engine
	Registry *registry.Registry
	Dir      string
	Log      *logrus.Logger
	// Logged holds the log's entries.
	Logged *logtest.Hook

	t           testing.TB
	config      atomic.Pointer[config.Config]
	reloadFault atomic.Pointer[error]
	stopWorkers context.CancelFunc
	workers     sync.WaitGroup
	stopped     bool
}

// Start returns a daemon that has tried its first sweep. When the test ends it
// is stopped, and the test fails if a container or any of the budget is left.
func Start(t testing.TB, options Options) *Daemon {
	t.Helper()
	d := &Daemon{t: t, Engine: cmp.Or(options.Engine, fake.New()), Dir: options.Dir}
	if d.Dir == "" {
		d.Dir = t.TempDir()
	}
	d.Log, d.Logged = logtest.NewNullLogger()
	loaded, err := config.Parse(options.Config)
	d.check(err)
	d.config.Store(loaded)
	d.open(options)

	ctx, stop := context.WithCancel(context.Background())
	d.stopWorkers = stop
	_ = d.Sandboxes.AwaitSweep(ctx) // a test may have the engine down
	d.workers.Go(func() { d.Sandboxes.Maintain(ctx) })
	d.workers.Go(func() { d.Jobs.Maintain(ctx) })
	d.workers.Go(func() { d.Images.Maintain(ctx) })
	d.workers.Go(func() { d.Templates.Maintain(ctx) })
	t.Cleanup(d.finish)
	return d
}

func (d *Daemon) check(err error) {
	d.t.Helper()
	if err != nil {
		d.t.Fatal(err)
	}
}

func (d *Daemon) open(options Options) {
	d.Config = d.config.Load
	d.Budget = fair.NewBudget(func() fair.Limits {
		limits := d.Config().Quotas.Buffers
		limits.All = cmp.Or(limits.All, hostBytes/4)
		return limits
	})
	observe := options.Observe
	if observe == nil {
		observe = func(events.Entry) {}
	}
	var err error
	d.Registry, err = registry.Open(filepath.Join(d.Dir, "registry.db"))
	d.check(err)
	d.Events, err = events.Open(filepath.Join(d.Dir, "events.db"), observe)
	d.check(err)
	d.Snapshots, err = snapshots.Open(filepath.Join(d.Dir, "snapshots"), d.Config, d.Budget)
	d.check(err)
	d.Templates, err = templates.Open(d.Dir, templates.Options{Engine: d.Engine, Budget: d.Budget, Log: d.Log})
	d.check(err)
	d.Images, err = images.Open(filepath.Join(d.Dir, "images.db"), images.Options{Engine: d.Engine, Config: d.Config, Needed: d.Templates.Needs, Log: d.Log})
	d.check(err)
	d.Sandboxes, err = sandboxes.New(sandboxes.Options{
		Engine: d.Engine, Images: d.Images, Templates: d.Templates, Registry: d.Registry, Events: d.Events, Network: noNetwork(), Budget: d.Budget,
		Config: d.Config, WarmUp: options.WarmUp, IdleCores: func() int { return options.IdleCores }, Log: d.Log,
	})
	d.check(err)
	d.Jobs, err = jobs.Open(jobs.Options{
		StateDir: d.Dir, Sandboxes: d.Sandboxes, Events: d.Events, Budget: d.Budget, Config: d.Config,
		LogFor: func(policy.Owner) *logrus.Entry { return logrus.NewEntry(d.Log) },
	})
	d.check(err)
	d.Health = health.New(health.Options{
		Engine: d.Engine, Sandboxes: d.Sandboxes, ProbeState: func() error { return nil }, ReloadFault: d.ReloadFault, HostMemoryBytes: hostBytes,
	})
	d.Version = "test"
	d.Instance = d.Registry.Instance()
	d.Service = service.New(d.Options)
}

func noNetwork() egress.Network {
	refusal := errors.New("this test has no network")
	return egress.Network{
		Lookup:       func(context.Context, string) ([]netip.Addr, error) { return nil, refusal },
		Dial:         func(context.Context, netip.AddrPort) (egress.Conn, error) { return nil, refusal },
		OwnAddresses: func() ([]netip.Addr, error) { return nil, nil },
	}
}

// Reload puts a new configuration in force, or keeps the old one if it has a fault.
func (d *Daemon) Reload(text string) error {
	loaded, err := config.Parse(text)
	d.reloadFault.Store(&err)
	if err != nil {
		return err
	}
	d.config.Store(loaded)
	d.Sandboxes.Reloaded()
	d.Jobs.Reconsider()
	return nil
}

// ReloadFault returns why the last reload was refused, or nil.
func (d *Daemon) ReloadFault() error {
	if fault := d.reloadFault.Load(); fault != nil {
		return *fault
	}
	return nil
}

// Stop stops the daemon in the real one's order, and returns what it could not confirm. Call it at most once.
func (d *Daemon) Stop() error {
	d.stopped = true
	d.stopWorkers()
	d.Service.Close()
	d.Jobs.Stop()
	ctx, cancel := context.WithTimeout(context.Background(), stopPatience)
	defer cancel()
	err := d.Sandboxes.Stop(ctx)
	d.workers.Wait()
	return errors.Join(err, d.Jobs.Close(), d.Images.Close(), d.Templates.Close(), d.Events.Close(), d.Registry.Close())
}

func (d *Daemon) finish() {
	if d.stopped {
		return
	}
	d.Engine.Use(nil)
	if err := d.Stop(); err != nil {
		d.t.Errorf("Stop() = %v", err)
	}
	if left := d.Engine.Containers(); len(left) > 0 {
		d.t.Errorf("%d containers are left", len(left))
	}
	// Goroutines that end with a link may not have given back their memory yet.
	for try := 0; d.Budget.Held() != 0 && try < 3000; try++ {
		time.Sleep(10 * time.Millisecond)
	}
	if held := d.Budget.Held(); held != 0 {
		d.t.Errorf("the budget still holds %d bytes", held)
	}
}
