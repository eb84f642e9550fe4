package agent

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strconv"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// gVisor kills no process for lack of memory, and counts no fork that it refuses. The watch does both.
const (
	// taskBytes is about what gVisor keeps for a process, outside the memory that it shows.
	taskBytes = 512 << 10
	// fastestGrowth is in bytes a millisecond. It sets how soon the limit could be reached.
	fastestGrowth = 2 << 20
	shortestPause = 10 * time.Millisecond
	longestPause  = 100 * time.Millisecond
	// growthBytes is more than the use varies by itself.
	growthBytes = 4 << 20
	// freePatience bounds the wait for a victim's memory.
	freePatience = 2 * time.Second
)

// watch runs for the agent's life.
func (g *gvisor) watch(blocking gate) {
	for range g.spawned {
		// The first look comes late enough not to slow a short command.
		for room := int64(0); ; {
			time.Sleep(min(max(time.Duration(room/fastestGrowth)*time.Millisecond, shortestPause), longestPause))
			if g.countTasks() == 0 {
				break
			}
			room = g.room()
			if room < 0 {
				g.free(-room, blocking)
			}
		}
	}
}

// countTasks returns the processes and threads that are not the agent's, and notes if they are at the limit.
func (g *gvisor) countTasks() int64 {
	var info unix.Sysinfo_t
	_ = unix.Sysinfo(&info) // which cannot fail
	if int64(info.Procs) >= g.mostTasks() {
		g.pidsHit.Add(1)
	}
	return max(int64(info.Procs)-int64(threadCount()), 0)
}

// room is negative past the limit. gVisor's AnonPages has the files in memory too, and none that the host can drop.
func (g *gvisor) room() int64 {
	return g.limitBytes - g.memory("AnonPages:") - g.countTasks()*taskBytes
}

func (g *gvisor) memory(key string) (bytes int64) {
	var text [2048]byte
	n, _, errno := unix.RawSyscall6(unix.SYS_PREAD64, uintptr(g.meminfo), uintptr(unsafe.Pointer(&text)), uintptr(len(text)), 0, 0, 0)
	if errno != 0 {
		return 0
	}
	return field(string(text[:n]), key) << 10
}

// free kills the largest processes, as many as hold that much, and waits for their memory to come back.
func (g *gvisor) free(bytes int64, blocking gate) {
	var found []resident
	blocking.do(func() { found = residents() })
	slices.SortFunc(found, func(a, b resident) int { return cmp.Compare(b.bytes, a.bytes) })
	var victims []int
	for _, process := range found {
		if bytes <= 0 {
			break
		}
		g.oomKills.Add(1) // first, so that the command's ending has it
		_, _, _ = unix.RawSyscall(unix.SYS_KILL, uintptr(process.pid), uintptr(unix.SIGKILL), 0)
		victims = append(victims, process.pid)
		bytes -= process.bytes + taskBytes
	}
	holds := func(pid int) bool { return residentBytes(pid) > 0 }
	// It comes back some time after the death. Until then another victim is due only if the use still grows.
	before := g.room()
	for deadline := time.Now().Add(freePatience); time.Now().Before(deadline); time.Sleep(shortestPause) {
		now := g.room()
		if now >= 0 {
			return
		}
		if slices.ContainsFunc(victims, holds) {
			before = now
		} else if now < before-growthBytes {
			return
		}
	}
}

type resident struct {
	pid   int
	bytes int64
}

// residents lists every process that has memory, but the agent.
func residents() (found []resident) {
	entries, _ := os.ReadDir("/proc") // what it has read by then counts
	for _, entry := range entries {
		pid, notPid := strconv.Atoi(entry.Name())
		if notPid != nil || pid == 1 {
			continue
		}
		if bytes := residentBytes(pid); bytes > 0 {
			found = append(found, resident{pid, bytes})
		}
	}
	return found
}

func residentBytes(pid int) int64 {
	var pages int64
	_, _ = fmt.Sscan(readStart("/proc/"+strconv.Itoa(pid)+"/statm"), new(int64), &pages) // one that has gone has none
	return pages * int64(os.Getpagesize())
}
