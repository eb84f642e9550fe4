package daemon

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/daemon/internal/cells"
	"github.com/sandboxd/sandboxd/daemon/internal/config"
	"github.com/sandboxd/sandboxd/daemon/internal/events"
	"github.com/sandboxd/sandboxd/daemon/internal/fair"
	"github.com/sandboxd/sandboxd/daemon/internal/images"
	"github.com/sandboxd/sandboxd/daemon/internal/registry"
	"github.com/sandboxd/sandboxd/daemon/internal/sandboxes"
	"github.com/sandboxd/sandboxd/daemon/internal/telemetry"
	"github.com/sandboxd/sandboxd/daemon/internal/templates"
)

// state is the locked state directory, and what is built on it.
type state struct {
	dir       string
	memory    memory
	budget    *fair.Budget
	lock      *os.File
	registry  *registry.Registry
	events    *events.Log
	telemetry *telemetry.Telemetry
	engine    engine
	templates *templates.Store
	images    *images.Store
	sandboxes *sandboxes.Manager
}

var errLocked = errors.New("another sandboxd is using it")

// lockFile takes a lock that the kernel drops when the process dies, however it dies.
func lockFile(path string) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|os.O_CREATE|unix.O_NOFOLLOW, 0o600)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		_ = file.Close()
		if errors.Is(err, unix.EWOULDBLOCK) {
			return nil, errLocked
		}
		return nil, err
	}
	return file, nil
}

func openState(options Options, current func() *config.Config) (_ *state, err error) {
	s := &state{telemetry: telemetry.New(options.Log), memory: findMemory()}
	s.budget = s.memory.budget(current)
	defer func() {
		if err != nil {
			_ = s.close()
			err = fmt.Errorf("state directory %s: %w", options.StateDir, err)
		}
	}()
	if s.dir, err = filepath.Abs(options.StateDir); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return nil, err
	}
	if s.lock, err = lockFile(filepath.Join(s.dir, "lock")); err != nil {
		return nil, err
	}
	if s.registry, err = registry.Open(filepath.Join(s.dir, "registry.db")); err != nil {
		return nil, err
	}
	if s.events, err = events.Open(filepath.Join(s.dir, "events.db"), s.telemetry.Observe); err != nil {
		return nil, err
	}
	if s.engine, err = s.openEngine(current().Kubernetes, options.Log); err != nil {
		return nil, err
	}
	s.templates, err = templates.Open(s.dir, templates.Options{Engine: s.engine, Budget: s.budget, Log: options.Log})
	if err != nil {
		return nil, err
	}
	s.images, err = images.Open(filepath.Join(s.dir, "images.db"), images.Options{
		Engine: s.engine, Config: current, Needed: s.templates.Needs, Log: options.Log, LogFor: s.telemetry.LogFor,
	})
	if err != nil {
		return nil, err
	}
	s.sandboxes, err = sandboxes.New(sandboxes.Options{
		Engine: s.engine, Images: s.images, Templates: s.templates, Registry: s.registry, Events: s.events,
		Network: egressNetwork(s.engine), Budget: s.budget, WarmUp: cells.Warm, Waited: s.telemetry.Waited, IdleCores: idleCores,
		Config: current, Log: options.Log, LogFor: s.telemetry.LogFor,
	})
	return s, err
}

// probe says whether the state directory has room for a new sandbox.
func (s *state) probe() error {
	if err := s.probeDisk(); err != nil {
		return err
	}
	return s.engine.catchUp()
}

// probeDisk tries a write that needs a block of the disk.
func (s *state) probeDisk() error {
	file, err := os.OpenFile(s.dir, os.O_WRONLY|unix.O_TMPFILE, 0o600)
	if errors.Is(err, unix.EOPNOTSUPP) {
		return unix.Access(s.dir, unix.W_OK)
	} else if err != nil {
		return err
	}
	_, err = file.Write(make([]byte, 64<<10))
	return errors.Join(err, file.Close())
}

func (s *state) close() (err error) {
	if s.events != nil {
		err = s.events.Close()
	}
	s.telemetry.Close()
	if s.images != nil {
		err = errors.Join(err, s.images.Close())
	}
	if s.templates != nil {
		err = errors.Join(err, s.templates.Close())
	}
	if s.registry != nil {
		err = errors.Join(err, s.registry.Close())
	}
	if s.lock != nil {
		err = errors.Join(err, s.lock.Close())
	}
	return err
}
