package disks

import (
	"context"
	"slices"
	"time"

	"github.com/sandboxd/sandboxd/api"
)

const (
	// grewBytes is the least growth that makes a sandbox a cause of the host's filling.
	grewBytes = 1 << 20
	// suspectPatience is how long the floor waits for walks. A sandbox whose walk takes longer is judged by its CPU time.
	suspectPatience = 2 * time.Second
	// respite is the time that the removal of an ended sandbox's files gets to take effect.
	respite = 30 * time.Second
)

// floor is guarded by the warden's lock.
type floor struct {
	// sunkBytes is how far under the floor the free space must be before another sandbox is ended.
	sunkBytes int64
	acting    bool
	endedAt   time.Time
}

// guardFloor needs the lock. It ends one sandbox at the floor, and one more for each eighth of it that is then lost.
// While the last one's files are being removed, the others work on until half of the floor has gone.
func (w *Warden) guardFloor(freeBytes int64) {
	floorBytes := w.floorBytes()
	under := floorBytes - freeBytes
	if under <= 0 {
		w.sunkBytes = 0
		return
	}
	desperate := under > floorBytes/2
	if w.acting || under <= w.sunkBytes || !desperate && time.Since(w.endedAt) < respite {
		w.sunkBytes = min(w.sunkBytes, under+floorBytes/8)
		return
	}
	w.acting = true
	var suspects []suspect
	for watch := range w.watches {
		suspects = append(suspects, suspect{Watch: watch, before: watch.reading, looked: watch.look(1)})
	}
	go w.endGreatest(suspects, floorBytes, desperate)
}

type suspect struct {
	*Watch
	before reading
	looked <-chan struct{}
}

// blame needs the lock. It ranks a sandbox as a cause of the filling: by its size if it has grown,
// and when half of the floor has gone, by its being busy. It is all zeros for one that is no cause.
func (s suspect) blame(desperate bool) (rank [2]int64) {
	if isClosed(s.ctx.Done()) {
		return rank
	}
	ran := s.cpuNow.Load() - int64(s.before.cpu)
	switch {
	case ran > 0 && (s.Hidden || !isClosed(s.looked)):
		// What cannot be seen is taken to have been written all that time, at about a byte a nanosecond.
		rank[0] = s.Bytes + ran
	case s.Bytes >= s.before.Bytes+grewBytes:
		rank[0] = s.Bytes
	case desperate && ran >= int64(busyCPU):
		rank[1] = ran
	case desperate && !s.blindSince.IsZero():
		rank[1] = s.Bytes + 1 // it cannot be told from one that runs
	}
	return rank
}

func (w *Warden) endGreatest(suspects []suspect, floorBytes int64, desperate bool) {
	ctx, cancel := context.WithTimeout(context.Background(), suspectPatience)
	defer cancel()
	for _, s := range suspects {
		select {
		case <-s.looked:
		case <-ctx.Done():
		}
	}
	w.mu.Lock()
	var greatest *Watch
	var most [2]int64
	for _, s := range suspects {
		if rank := s.blame(desperate); slices.Compare(rank[:], most[:]) > 0 {
			greatest = s.Watch
			most = rank
		}
	}
	w.mu.Unlock()
	if greatest != nil {
		greatest.log.Warn("destroying a sandbox, since the engine's filesystem is under quotas.disk_floor")
		greatest.end(api.EndDiskExceeded)
	}

	space, _ := w.engine.Space()
	w.mu.Lock()
	defer w.mu.Unlock()
	w.acting = false
	if greatest != nil {
		w.endedAt = time.Now()
	}
	// Never past the last of the space, or nothing more would be done on a full disk.
	w.sunkBytes = min(floorBytes-space.FreeBytes+floorBytes/8, floorBytes-floorBytes/8)
}
