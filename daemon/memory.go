package daemon

import (
	"cmp"
	"os"
	"path"
	"runtime"
	"runtime/debug"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/daemon/internal/config"
	"github.com/sandboxd/sandboxd/daemon/internal/fair"
)

// memory is what the daemon's process has to live in.
type memory struct {
	hostBytes int64
	// unitBytes is the limit of its own cgroup, which no sandbox is in, or 0 for none.
	unitBytes int64
}

func findMemory() memory {
	var host unix.Sysinfo_t
	_ = unix.Sysinfo(&host) // fails only for a bad pointer
	membership, _ := os.ReadFile("/proc/self/cgroup")
	found := memory{hostBytes: int64(host.Totalram) * int64(host.Unit)}
	if limit := cgroupLimit("/sys/fs/cgroup", string(membership)); limit < found.hostBytes {
		found.unitBytes = limit
	}
	return found
}

// cgroupLimit returns the lowest memory limit from the process's cgroup up to the root, or 0 for none.
func cgroupLimit(root, membership string) (lowest int64) {
	for line := range strings.Lines(membership) {
		_, rest, _ := strings.Cut(strings.TrimSpace(line), ":")
		controller, group, _ := strings.Cut(rest, ":")
		files := map[string][]string{"": {"memory.max", "memory.high"}, "memory": {"memory.limit_in_bytes"}}[controller]
		for dir := path.Join("/", group); ; dir = path.Dir(dir) {
			for _, file := range files {
				text, _ := os.ReadFile(path.Join(root, controller, dir, file))
				limit, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64)
				if err == nil && (lowest == 0 || limit < lowest) {
					lowest = limit
				}
			}
			if dir == "/" {
				break
			}
		}
	}
	return lowest
}

// bufferBytes is the cap on all callers' buffers where none is configured. With
// garbage the process can hold up to twice that, and the host must have room for sandboxes too.
func (m memory) bufferBytes() int64 {
	if m.unitBytes == 0 {
		return m.hostBytes / 4
	}
	return min(m.hostBytes/4, m.unitBytes/2)
}

func (m memory) budget(current func() *config.Config) *fair.Budget {
	budget := fair.NewBudget(func() fair.Limits {
		limits := current().Quotas.Buffers
		limits.All = cmp.Or(limits.All, m.bufferBytes())
		return limits
	})
	budget.Watch(new(collector).follow)
	return budget
}

// collector keeps garbage small beside large buffers. By default Go lets the heap
// double between collections, which is the quicker way while there is little in it.
type collector struct {
	eager bool
	usual int // the percentage to go back to
}

func (c *collector) follow(heldBytes int64) {
	const (
		eagerAbove, usualBelow = 64 << 20, 32 << 20
		eagerPercent           = 25
	)
	switch {
	case !c.eager && heldBytes > eagerAbove:
		c.eager = true
		c.usual = debug.SetGCPercent(eagerPercent)
	case c.eager && heldBytes < usualBelow:
		c.eager = false
		debug.SetGCPercent(c.usual)
		// Or the next collection would wait for twice the heap that has just been let go.
		go runtime.GC()
	}
}
