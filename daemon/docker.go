package daemon

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/sirupsen/logrus"

	"github.com/sandboxd/sandboxd/containers"
	"github.com/sandboxd/sandboxd/containers/docker"
	"github.com/sandboxd/sandboxd/daemon/internal/store"
)

// dockerEngine is Docker for a daemon that may have started on a full disk. It puts off laying out the files
// that containers mount until there is room, so that callers can be served, and can make that room.
type dockerEngine struct {
	*docker.Engine
	probeDisk func() error
	log       logrus.FieldLogger

	agentPath string
	putOff    atomic.Bool
	// layout keeps removals, which use those files' directory too, apart from a late Prepare.
	layout sync.RWMutex
}

// Prepare is [docker.Engine.Prepare], but for taking a full disk as no error.
func (e *dockerEngine) Prepare(agentPath string) error {
	e.agentPath = agentPath
	err := e.layOut()
	if !store.IsFull(err) {
		return err
	}
	e.log.WithError(err).Error("the state directory's disk is full; no sandbox can start until it has room")
	return nil
}

func (e *dockerEngine) layOut() error {
	err := e.Engine.Prepare(e.agentPath)
	if err != nil {
		_ = e.Clear() // half of the agent would take the last of the room
	}
	e.putOff.Store(err != nil)
	return err
}

// catchUp does what Prepare has put off, if anything.
func (e *dockerEngine) catchUp() error {
	if !e.putOff.Load() {
		return nil
	}
	if err := e.probeDisk(); err != nil {
		return err
	}
	e.layout.Lock()
	defer e.layout.Unlock()
	if !e.putOff.Load() {
		return nil
	}
	if err := e.layOut(); err != nil {
		return err
	}
	e.log.Info("the state directory's disk has room again")
	return nil
}

// Start is part of [containers.Engine].
func (e *dockerEngine) Start(ctx context.Context, spec containers.Spec) (containers.Instance, error) {
	if err := e.catchUp(); err != nil {
		return nil, store.Unavailable(err)
	}
	return e.Engine.Start(ctx, spec)
}

// Remove is part of [containers.Engine].
func (e *dockerEngine) Remove(ctx context.Context, sandboxID string) error {
	e.layout.RLock()
	defer e.layout.RUnlock()
	return e.Engine.Remove(ctx, sandboxID)
}
