package agent

import (
	"crypto/rand"
	"fmt"
	"math"
	"runtime"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers/link"
)

// gvisor is a kernel with no cgroup of its own. The host's limits bind it as a whole, and
// passing one ends the sandbox. So they are set higher, and the policy's are kept in here.
type gvisor struct {
	limitBytes, pids  int64
	oomKills, pidsHit atomic.Int64
	// spawned wakes the watch, which sleeps while only the agent runs.
	spawned chan struct{}
	// meminfo is a descriptor of /proc/meminfo.
	meminfo int
}

// RunInGVisor is [Run] under gVisor, which does not show the limits. They are its arguments: bytes of memory, and pids.
func RunInGVisor(site Site, args []string) error {
	g := &gvisor{spawned: make(chan struct{}, 1)}
	_, err := fmt.Sscan(strings.Join(args, " "), &g.limitBytes, &g.pids)
	if err != nil {
		return fmt.Errorf("read the limits: %w", err)
	}
	if err := unix.Chdir("/"); err != nil {
		return fmt.Errorf("enter the root: %w", err)
	}
	_ = unix.Rmdir(link.TmpFiller) // only a disk has it
	return run(site, g)
}

func (g *gvisor) memoryLimit() int64 { return g.limitBytes }

func (g *gvisor) mostTasks() int64 { return g.pids + link.AgentThreads }

func (g *gvisor) enforce(a *agent, report *link.Report) (err error) {
	report.MemoryBytes = g.limitBytes
	// Its /proc/self/status has no true word on either.
	report.Inside.NoNewPrivileges, _ = unix.PrctlRetInt(unix.PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0)
	report.Inside.SeccompMode, _ = unix.PrctlRetInt(unix.PR_GET_SECCOMP, 0, 0, 0, 0)

	most := uint64(g.mostTasks())
	if err := unix.Setrlimit(unix.RLIMIT_NPROC, &unix.Rlimit{Cur: 0, Max: most}); err != nil {
		return fmt.Errorf("limit the pids: %w", err)
	}
	report.Inside.ForkPastLimit = tryFork()
	limit := unix.Rlimit{Cur: most, Max: most}
	if err := unix.Setrlimit(unix.RLIMIT_NPROC, &limit); err != nil {
		return fmt.Errorf("limit the pids: %w", err)
	}
	if unix.Getrlimit(unix.RLIMIT_NPROC, &limit) == nil {
		report.Inside.Pids = int64(limit.Max)
	}

	g.meminfo, err = unix.Open("/proc/meminfo", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("watch the memory: %w", err)
	}
	go g.watch(a.threads.gate)
	return nil
}

// tryFork starts a process that ends at once, if it can.
//
//go:norace
func tryFork() string {
	pid, _, errno := syscall.RawSyscall6(unix.SYS_CLONE, uintptr(unix.SIGCHLD), 0, 0, 0, 0, 0)
	if pid == 0 && errno == 0 {
		_, _, _ = syscall.RawSyscall(unix.SYS_EXIT_GROUP, 0, 0, 0)
	}
	return errnoName(errno)
}

// probes cannot use sched_setparam, to which gVisor itself says EPERM.
func (*gvisor) probes() map[string]string {
	return map[string]string{link.ProbeLimits: try(unix.SYS_PRLIMIT64, 1, math.MaxInt32, 1)}
}

func (g *gvisor) counters() link.Counters {
	g.countTasks()
	return link.Counters{OOMKills: g.oomKills.Load(), PidsDenied: g.pidsHit.Load()}
}

// usage leaves memory and CPU time to the engine, which sees what gVisor itself takes too.
func (g *gvisor) usage() link.Usage {
	return link.Usage{Counters: g.counters(), SandboxUsage: api.SandboxUsage{Pids: g.countTasks()}}
}

func (g *gvisor) exhausted() bool { return leavesNoRoom(g.memory("Shmem:"), g.limitBytes) }

// sparesAgent is true, since the watch goes by no score.
func (*gvisor) sparesAgent() bool { return true }

func (*gvisor) restartCPUCount() {}

// addEvidence counts what gVisor does not list, and a scrub therefore cannot remove: System V objects,
// and connections that wait to close. So a container that has such an object, or has used TCP, is not reused.
func (*gvisor) addEvidence(evidence link.Evidence) {
	const shmInfo, msgInfo, semInfo = 14, 12, 19
	var shm, msg, sem [16]int32
	_, _, shmErr := unix.RawSyscall(unix.SYS_SHMCTL, 0, shmInfo, uintptr(unsafe.Pointer(&shm)))
	_, _, msgErr := unix.RawSyscall(unix.SYS_MSGCTL, 0, msgInfo, uintptr(unsafe.Pointer(&msg)))
	_, _, semErr := unix.RawSyscall6(unix.SYS_SEMCTL, 0, 0, semInfo, uintptr(unsafe.Pointer(&sem)), 0, 0)
	evidence["System V objects"] = fmt.Sprint(shm, msg, sem)
	for line := range strings.Lines(readSmall("/proc/net/snmp")) {
		if strings.HasPrefix(line, "Tcp:") {
			evidence["TCP connections"] += line
		}
	}
	if shmErr != 0 || msgErr != 0 || semErr != 0 || evidence["TCP connections"] == "" {
		evidence["what gVisor does not show"] = rand.Text() // which is never the same again
	}
}

func (*gvisor) killPatience() time.Duration { return 3 * link.Patience }

func (*gvisor) hangsUpOrphans() bool { return true }

// signalsToReset is only those that scripts send to every process, since all 64 calls take a tenth of a command's time.
// Another that comes just before the exec runs Go's handler as if it had reached the agent's waiting thread, and is dropped.
func (*gvisor) signalsToReset() []unix.Signal {
	return []unix.Signal{unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM}
}

func (g *gvisor) noteStart() {
	select {
	case g.spawned <- struct{}{}:
	default:
	}
}

// markLimit is one that limits nothing. gVisor lets nobody set RLIMIT_LOCKS.
func (*gvisor) markLimit() int { return unix.RLIMIT_RSS }

// numberOf cannot read /proc/PID/limits, which older releases lack. So for another user's
// process it asks as that user. One whose ids differ among themselves goes by its parent.
func (g *gvisor) numberOf(pid int) (uint64, error) {
	var limit unix.Rlimit
	ask := func() error { return unix.Prlimit(pid, unix.RLIMIT_RSS, nil, &limit) }
	if err := ask(); err != unix.EPERM { //nolint:errorlint // A bare errno.
		return limit.Cur, err
	}
	status := readStart("/proc/" + strconv.Itoa(pid) + "/status")
	if status == "" {
		return 0, unix.ESRCH
	}
	err := withRealIDs(uintptr(field(status, "\nUid:")), uintptr(field(status, "\nGid:")), ask)
	if err != unix.EPERM { //nolint:errorlint // A bare errno.
		return limit.Cur, err
	}
	if parent := int(field(status, "\nPPid:")); parent > 1 {
		return g.numberOf(parent)
	}
	return 0, nil
}

// withRealIDs changes this thread's alone. Its effective ids, and so its rights, stay.
func withRealIDs(uid, gid uintptr, job func() error) error {
	const same = math.MaxUint32
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	set := func(uid, gid uintptr) {
		// A failure shows in the job.
		_, _, _ = unix.RawSyscall(unix.SYS_SETRESGID, gid, same, same)
		_, _, _ = unix.RawSyscall(unix.SYS_SETRESUID, uid, same, same)
	}
	defer set(uintptr(unix.Getuid()), uintptr(unix.Getgid()))
	set(uid, gid)
	return job()
}

// field returns the first number after a key in one of /proc's tables, or 0.
func field(table, key string) (value int64) {
	_, rest, _ := strings.Cut(table, key)
	_, _ = fmt.Sscan(rest, &value)
	return value
}
