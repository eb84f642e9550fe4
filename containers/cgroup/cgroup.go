// Package cgroup reads a container's limits and counters, under v1 or v2, from
// inside it or from the host. It is not a public API.
package cgroup

import (
	"os"
	"path"
	"strconv"
	"strings"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers/link"
)

const (
	root = "/sys/fs/cgroup"
	// Unknown stands for no limit, or no answer.
	Unknown = -1
)

// Group is where a container's cgroup is.
type Group struct {
	v2 bool
	// paths has its path for each controller, or under v2 for "".
	paths map[string]string
}

// Own returns the group of a process that has a cgroup namespace of its own.
func Own() Group { return Of("") }

// Of returns the group that a process's /proc/PID/cgroup describes.
func Of(membership string) Group {
	g := Group{v2: unix.Access(root+"/cgroup.controllers", unix.F_OK) == nil, paths: map[string]string{}}
	for line := range strings.Lines(membership) {
		_, rest, _ := strings.Cut(strings.TrimSuffix(line, "\n"), ":")
		controllers, where, _ := strings.Cut(rest, ":")
		for controller := range strings.SplitSeq(controllers, ",") {
			g.paths[controller] = where
		}
	}
	return g
}

func (g Group) file(name string) string {
	controller := ""
	if !g.v2 {
		controller, _, _ = strings.Cut(name, ".")
	}
	return path.Join(root, controller, g.paths[controller], name)
}

func (g Group) text(name string) string {
	text, _ := os.ReadFile(g.file(name))
	return string(text)
}

func number(text string) int64 {
	value, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
	if err != nil || value >= 1<<62 { // v1 writes no limit as a huge one
		return Unknown
	}
	return value
}

// MemoryLimit may be Unknown.
func (g Group) MemoryLimit() int64 {
	if g.v2 {
		return number(g.text("memory.max"))
	}
	return number(g.text("memory.limit_in_bytes"))
}

// ReportLimits fills in the limits on memory, swap, CPU and pids.
func (g Group) ReportLimits(report *link.Report) {
	report.MemoryBytes, report.SwapBytes, report.CPUs = g.MemoryLimit(), Unknown, Unknown
	report.Pids = number(g.text("pids.max"))
	var quota, period string
	if g.v2 {
		report.SwapBytes = number(g.text("memory.swap.max"))
		quota, period, _ = strings.Cut(g.text("cpu.max"), " ")
	} else {
		if both := number(g.text("memory.memsw.limit_in_bytes")); both != Unknown {
			report.SwapBytes = both - report.MemoryBytes
		}
		quota, period = g.text("cpu.cfs_quota_us"), g.text("cpu.cfs_period_us")
	}
	if number(quota) > 0 && number(period) > 0 {
		report.CPUs = float64(number(quota)) / float64(number(period))
	}
}

// Gauges are a group's counters, kept open. Their reads are raw calls, which cost no thread.
type Gauges struct {
	oom, pidsEvents, pids, memory, shared, cpu gauge
	cpuUnit                                    time.Duration
}

// Open does not fail: a counter that is not there reads as Unknown.
func (g Group) Open() *Gauges {
	open := func(name, key string) gauge {
		fd, _ := unix.Open(g.file(name), unix.O_RDONLY|unix.O_CLOEXEC, 0) // reading -1 gives Unknown
		return gauge{fd, key}
	}
	gauges := &Gauges{pidsEvents: open("pids.events", "max "), pids: open("pids.current", ""), shared: open("memory.stat", "shmem ")}
	if g.v2 {
		gauges.oom = open("memory.events", "oom_kill ")
		gauges.memory = open("memory.current", "")
		gauges.cpu, gauges.cpuUnit = open("cpu.stat", "usage_usec "), time.Microsecond
	} else {
		gauges.oom = open("memory.oom_control", "oom_kill ")
		gauges.memory = open("memory.usage_in_bytes", "")
		gauges.cpu, gauges.cpuUnit = open("cpuacct.usage", ""), time.Nanosecond
	}
	return gauges
}

// Close must be the last call.
func (g *Gauges) Close() {
	for _, each := range []gauge{g.oom, g.pidsEvents, g.pids, g.memory, g.shared, g.cpu} {
		_ = unix.Close(each.fd)
	}
}

// Counters says how often a limit has been hit.
func (g *Gauges) Counters() link.Counters {
	return link.Counters{OOMKills: g.oom.read(), PidsDenied: g.pidsEvents.read()}
}

// Usage is negative where there is no answer.
func (g *Gauges) Usage() api.SandboxUsage {
	return api.SandboxUsage{CPUSeconds: g.CPU().Seconds(), MemoryBytes: g.MemoryBytes(), Pids: g.pids.read()}
}

// CPU is the time that has been used, or negative.
func (g *Gauges) CPU() time.Duration { return time.Duration(g.cpu.read()) * g.cpuUnit }

// MemoryBytes is what is in use, or Unknown.
func (g *Gauges) MemoryBytes() int64 { return g.memory.read() }

// SharedBytes is the memory that files and shared segments hold.
func (g *Gauges) SharedBytes() int64 { return g.shared.read() }

// gauge is a number in a file: alone, or after a key.
type gauge struct {
	fd  int
	key string
}

func (g gauge) read() int64 {
	var buffer [4096]byte
	n, _, errno := unix.RawSyscall6(unix.SYS_PREAD64, uintptr(g.fd), uintptr(unsafe.Pointer(&buffer)), uintptr(len(buffer)), 0, 0, 0)
	if errno != 0 {
		return Unknown
	}
	for line := range strings.Lines(string(buffer[:n])) {
		if value, found := strings.CutPrefix(line, g.key); found {
			return number(value)
		}
	}
	return Unknown
}
