package disks

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
	"github.com/sandboxd/sandboxd/containers/link"
)

const (
	// routine is how often a busy sandbox's disk is walked anyway. One can grow while
	// another shrinks, and at the floor it matters which have grown lately.
	routine = 10 * time.Second
	// busyCPU is more than an idle agent uses between many routine looks.
	busyCPU = 20 * time.Millisecond
	// A walk for a routine, or for a caller's figures, rests that many times its own length.
	restFactor = 20
	// walkPatience bounds a walk. blindPatience is how long a policed disk may go on with every look failing.
	walkPatience  = 2 * time.Minute
	blindPatience = 15 * time.Second
	retryPause    = time.Second
	longestRest   = 3 * time.Second
	// remoteRest is the least time between two looks at a disk on another host.
	remoteRest = 250 * time.Millisecond
)

// Watch is one sandbox's disk under a warden.
type Watch struct {
	warden *Warden
	ctx    context.Context
	disk   containers.Disk
	limit  api.Disk
	end    func(api.EndReason)
	log    logrus.FieldLogger
	// cpuNow is the sandbox's CPU time at the start of the latest look, which may not have ended.
	cpuNow atomic.Int64

	// The warden's lock guards the rest.
	reading
	// grownAt is how much the host had grown when the reading was last known to be true.
	grownAt int64
	// looking is closed when the look that is under way ends, and is nil if there is none.
	looking chan struct{}
	// No look is due before restAt, one is at routineAt, and a caller gets none before refreshAt.
	restAt, routineAt, refreshAt time.Time
	blindSince                   time.Time
}

// reading is what a walk found, and the sandbox's CPU time just before it.
type reading struct {
	link.DiskUse
	cpu time.Duration
}

// due needs the lock. needed is how much CPU time the sandbox must have used for a walk to be worth it.
func (x *Watch) due(now time.Time) (needed time.Duration, due bool) {
	if x.looking != nil || now.Before(x.restAt) {
		return 0, false
	}
	if x.warden.engine == nil {
		return busyCPU, true
	}
	if x.limit.Quota == api.QuotaPoliced && x.warden.grown-x.grownAt > x.limit.SizeBytes-x.Bytes {
		return 1, true
	}
	return busyCPU, !now.Before(x.routineAt)
}

// look needs the lock. It returns a channel that is closed when a look has ended.
func (x *Watch) look(needed time.Duration) <-chan struct{} {
	if x.looking != nil {
		return x.looking
	}
	done := make(chan struct{})
	x.looking = done
	last := x.reading
	grown := x.warden.grown
	go func() {
		defer close(done)
		began := time.Now()
		found, current, err := x.read(last, needed)
		if reason := x.note(found, current, err, grown, time.Since(began)); reason != "" {
			x.end(reason)
		}
	}()
	return done
}

// read walks the disk if the sandbox has used the needed CPU time. current says whether found is true now.
func (x *Watch) read(last reading, needed time.Duration) (found reading, current bool, err error) {
	ctx, cancel := context.WithTimeout(x.ctx, walkPatience)
	defer cancel()
	found.cpu, err = x.disk.CPU(ctx)
	if err != nil {
		return last, false, err
	}
	x.cpuNow.Store(int64(found.cpu))
	if found.cpu-last.cpu < needed {
		return last, found.cpu == last.cpu, nil
	}
	found.DiskUse, err = x.disk.Measure(ctx, x.limit.SizeBytes)
	if err != nil {
		return last, false, err
	}
	return found, true, nil
}

// note records a look, and returns the reason to end the sandbox, if there is one.
func (x *Watch) note(found reading, current bool, err error, grown int64, took time.Duration) api.EndReason {
	x.warden.mu.Lock()
	defer x.warden.mu.Unlock()
	now := time.Now()
	x.looking = nil
	x.reading = found
	if current {
		x.grownAt = grown
	}
	if err != nil {
		return x.noteFailure(err, now, took)
	}
	x.blindSince = time.Time{}
	// So a sandbox that works at the very edge of its disk does not keep a core of the host busy with walks.
	x.restAt = now.Add(min(took, longestRest))
	if x.warden.engine == nil {
		x.restAt = x.restAt.Add(remoteRest)
	}
	x.refreshAt = now.Add(restFactor * took)
	// All disks' routine looks fall together, since waking the daemon and the meter costs more than a look does.
	untilTheNext := routine - now.Sub(x.warden.began)%routine
	x.routineAt = now.Add(max(untilTheNext, restFactor*took))
	if x.limit.Quota == api.QuotaPoliced && found.Bytes > x.limit.SizeBytes {
		return api.EndDiskExceeded
	}
	return ""
}

// noteFailure needs the lock. It fails closed: a policed disk that cannot be measured has no limit.
func (x *Watch) noteFailure(err error, now time.Time, took time.Duration) api.EndReason {
	x.restAt = now.Add(retryPause)
	x.refreshAt = x.restAt
	x.routineAt = x.restAt
	if x.blindSince.IsZero() {
		x.blindSince = now.Add(-took)
	}
	if x.ctx.Err() != nil || x.limit.Quota != api.QuotaPoliced || now.Sub(x.blindSince) < blindPatience {
		return ""
	}
	x.log.WithError(err).Error("destroying a sandbox whose disk cannot be measured")
	return api.EndFailed
}

// Refresh measures the disk again, unless that was done lately, and waits for it until ctx ends.
func (x *Watch) Refresh(ctx context.Context) {
	x.warden.mu.Lock()
	if time.Now().Before(x.refreshAt) {
		x.warden.mu.Unlock()
		return
	}
	done := x.look(1)
	x.warden.mu.Unlock()
	select {
	case <-done:
	case <-ctx.Done():
	}
}

// UsedBytes is what the last walk found.
func (x *Watch) UsedBytes() int64 {
	x.warden.mu.Lock()
	defer x.warden.mu.Unlock()
	return x.Bytes
}
