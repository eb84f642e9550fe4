package meter

import (
	"context"
	"errors"
	"runtime"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/containers/link"
)

// clockSlack is more than a file's time lags behind the clock.
const clockSlack = 20 * time.Millisecond

// inside tells a container's own files from its image's, and from those of other mounts.
type inside struct {
	device uint64
	since  time.Time
}

// wasWritten goes by ctime, which no program can set. An overlay copies each
// directory on the way to a change, so one that is older holds nothing new.
func (i *inside) wasWritten(stat *unix.Stat_t) bool {
	otherMount := stat.Mode&unix.S_IFMT == unix.S_IFDIR && stat.Dev != i.device
	return !otherMount && time.Unix(stat.Ctim.Unix()).After(i.since)
}

// unlessHidden passes over what a container may not read of itself.
func (t *tally) unlessHidden(err error) error {
	if t.inside != nil && (errors.Is(err, unix.EACCES) || errors.Is(err, unix.EPERM)) {
		return nil
	}
	return err
}

// OwnRoot counts what the calling container has written to its root since a time, where no meter can look from outside.
func OwnRoot(since time.Time, enoughBytes int64) (link.DiskUse, error) {
	var root unix.Stat_t
	if err := unix.Stat("/", &root); err != nil {
		return link.DiskUse{}, err
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	before := threadCPU()
	count := tally{ctx: context.Background(), enough: enoughBytes, inside: &inside{device: root.Dev, since: since.Add(-clockSlack)}}
	err := count.all("/", "/proc", nil)
	count.Took = threadCPU() - before
	return count.DiskUse, err
}

func threadCPU() time.Duration {
	var used unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &used) // fails only for a bad argument
	return time.Duration(used.Nano())
}
