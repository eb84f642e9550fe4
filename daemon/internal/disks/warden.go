// Package disks holds sandboxes to their disks where no filesystem does, and keeps a floor of free space under them all.
//
// Walking a disk is dear, and asking how full the host's filesystem is costs next to
// nothing. No sandbox can have grown by more than that has, in whatever way it took
// the space. So a disk is walked when the host has grown by all that the sandbox had left.
package disks

import (
	"context"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
)

// tick is how often the host's filesystem is looked at, while there are disks.
const tick = 50 * time.Millisecond

// Warden is safe for concurrent use.
type Warden struct {
	// engine is nil if the disks are on other hosts. There is then no floor, and a disk is walked whenever its sandbox has worked.
	engine     containers.Storage
	floorBytes func() int64
	log        logrus.FieldLogger
	began      time.Time

	mu         sync.Mutex
	watches    map[*Watch]bool
	patrolling bool
	// grown is the sum of every rise in the filesystem's use.
	grown, lastUsed int64
	reservedBytes   int64
	floor
}

// New returns a warden that does nothing until it has a disk to watch.
func New(engine containers.Storage, floorBytes func() int64, log logrus.FieldLogger) *Warden {
	return &Warden{engine: engine, floorBytes: floorBytes, log: log, began: time.Now(), watches: map[*Watch]bool{}}
}

// CheckFloor refuses while the engine's filesystem is under its floor.
func (w *Warden) CheckFloor() error { return w.checkRoom(0, w.floorBytes()) }

// Reserve sets space aside for what the engine is about to write, unless that would take its filesystem under a floor.
func (w *Warden) Reserve(bytes, floor int64) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if err := w.checkRoom(w.reservedBytes+bytes, floor); err != nil {
		return err
	}
	w.reservedBytes += bytes
	return nil
}

// Unreserve is for space that has been written, or never will be.
func (w *Warden) Unreserve(bytes int64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.reservedBytes -= bytes
}

func (w *Warden) checkRoom(bytes, floor int64) error {
	if w.engine == nil {
		return nil
	}
	space, err := w.engine.Space()
	if err != nil {
		return api.Errorf(api.CodeUnenforceable, "limits.disk_bytes: the free space on this host is not known: %v", err)
	}
	if space.FreeBytes-bytes < floor {
		return api.Errorf(api.CodeQuotaExceeded,
			"quotas.disk_floor is %d bytes, and the host has only %d free; delete a sandbox that has a disk, or try again later", floor, max(space.FreeBytes-bytes, 0))
	}
	return nil
}

// Watch looks after a disk until ctx ends. end must end that, and never wait.
func (w *Warden) Watch(ctx context.Context, id string, disk containers.Disk, limit api.Disk, end func(api.EndReason)) *Watch {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.patrolling {
		w.patrolling = true
		w.floor = floor{}
		space, _ := w.space() // after a failure, the first look finds a rise
		w.lastUsed = space.UsedBytes
		go w.patrol()
	}
	watch := &Watch{
		warden: w, ctx: ctx, disk: disk, limit: limit, end: end, log: w.log.WithField("sandbox_id", id),
		grownAt: w.grown, routineAt: time.Now().Add(routine),
	}
	w.watches[watch] = true
	return watch
}

// patrol returns once there is nothing to watch.
func (w *Warden) patrol() {
	for {
		time.Sleep(tick)
		if !w.round(w.space()) {
			return
		}
	}
}

func (w *Warden) space() (space containers.Space, known bool) {
	if w.engine == nil {
		return space, false
	}
	space, err := w.engine.Space()
	return space, err == nil
}

// round says whether there is still anything to watch. Without the space, only the routine looks are made.
func (w *Warden) round(space containers.Space, known bool) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if known {
		w.grown += max(space.UsedBytes-w.lastUsed, 0)
		w.lastUsed = space.UsedBytes
		w.guardFloor(space.FreeBytes)
	}
	now := time.Now()
	for watch := range w.watches {
		if isClosed(watch.ctx.Done()) {
			delete(w.watches, watch)
		} else if needed, due := watch.due(now); due {
			watch.look(needed)
		}
	}
	w.patrolling = len(w.watches) > 0
	return w.patrolling
}

func isClosed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}
