package agent

import (
	"os"
	"runtime"
	"strconv"
	"strings"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers/link"
)

const (
	cgroupRoot = "/sys/fs/cgroup/"
	unknown    = -1 // no limit, or no answer
)

// cgroup reads the sandbox's own limits and counters, under v1 or v2.
type cgroup struct {
	v2                                                bool
	oom, pidsEvents, pids, memory, memoryStat, cpuUse gauge
	memoryLimit                                       int64
	// cpuBefore is what the container's earlier sandboxes used.
	cpuBefore atomic.Int64
}

// gauge is a number in a cgroup file that is kept open: alone, or after a key.
type gauge struct {
	fd  int
	key string
}

func openGauge(name, key string) gauge {
	fd, _ := unix.Open(cgroupRoot+name, unix.O_RDONLY|unix.O_CLOEXEC, 0) // reading -1 gives unknown
	return gauge{fd, key}
}

func (g gauge) read() int64 {
	var buffer [4096]byte
	n, _, errno := unix.RawSyscall6(unix.SYS_PREAD64, uintptr(g.fd), uintptr(unsafe.Pointer(&buffer)), uintptr(len(buffer)), 0, 0, 0)
	if errno != 0 {
		return unknown
	}
	for line := range strings.Lines(string(buffer[:n])) {
		if value, found := strings.CutPrefix(line, g.key); found {
			return number(value)
		}
	}
	return unknown
}

func number(text string) int64 {
	value, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
	if err != nil || value >= 1<<62 { // v1 writes no limit as a huge one
		return unknown
	}
	return value
}

func readText(name string) string {
	text, _ := os.ReadFile(cgroupRoot + name)
	return string(text)
}

func openCgroup() *cgroup {
	if unix.Access(cgroupRoot+"cgroup.controllers", unix.F_OK) == nil {
		return &cgroup{
			v2:          true,
			oom:         openGauge("memory.events", "oom_kill "),
			pidsEvents:  openGauge("pids.events", "max "),
			pids:        openGauge("pids.current", ""),
			memory:      openGauge("memory.current", ""),
			memoryStat:  openGauge("memory.stat", "shmem "),
			cpuUse:      openGauge("cpu.stat", "usage_usec "),
			memoryLimit: number(readText("memory.max")),
		}
	}
	return &cgroup{
		oom:         openGauge("memory/memory.oom_control", "oom_kill "),
		pidsEvents:  openGauge("pids/pids.events", "max "),
		pids:        openGauge("pids/pids.current", ""),
		memory:      openGauge("memory/memory.usage_in_bytes", ""),
		memoryStat:  openGauge("memory/memory.stat", "shmem "),
		cpuUse:      openGauge("cpuacct/cpuacct.usage", ""),
		memoryLimit: number(readText("memory/memory.limit_in_bytes")),
	}
}

func (c *cgroup) counters() link.Counters {
	return link.Counters{OOMKills: c.oom.read(), PidsDenied: c.pidsEvents.read()}
}

func (c *cgroup) restartCPUCount() { c.cpuBefore.Store(max(c.cpuUse.read(), 0)) }

func (c *cgroup) usage() link.Usage {
	perSecond := 1e9
	if c.v2 {
		perSecond = 1e6
	}
	return link.Usage{Counters: c.counters(), SandboxUsage: api.SandboxUsage{
		CPUSeconds:  float64(c.cpuUse.read()-c.cpuBefore.Load()) / perSecond,
		MemoryBytes: c.memory.read(),
		Pids:        max(c.pids.read()-int64(threadCount()), 0),
	}}
}

// exhausted says that files, which killing a process does not free, leave too
// little memory for the agent and a shell. The fraction is the kernel's own
// overhead on their pages.
func (c *cgroup) exhausted() bool {
	var agent runtime.MemStats
	runtime.ReadMemStats(&agent)
	return c.memoryStat.read() > c.memoryLimit-c.memoryLimit/128-int64(agent.HeapSys-agent.HeapReleased)-8<<20
}

func (c *cgroup) reportLimits(report *link.Report) {
	report.MemoryBytes, report.SwapBytes, report.CPUs = c.memoryLimit, unknown, unknown
	var quota, period string
	if c.v2 {
		report.SwapBytes, report.Pids = number(readText("memory.swap.max")), number(readText("pids.max"))
		quota, period, _ = strings.Cut(readText("cpu.max"), " ")
	} else {
		if both := number(readText("memory/memory.memsw.limit_in_bytes")); both != unknown {
			report.SwapBytes = both - c.memoryLimit
		}
		report.Pids = number(readText("pids/pids.max"))
		quota, period = readText("cpu/cpu.cfs_quota_us"), readText("cpu/cpu.cfs_period_us")
	}
	if number(quota) > 0 && number(period) > 0 {
		report.CPUs = float64(number(quota)) / float64(number(period))
	}
}
