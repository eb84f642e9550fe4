package agent

import (
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/client/tree"
	"github.com/sandboxd/sandboxd/containers/cgroup"
	"github.com/sandboxd/sandboxd/containers/link"
)

// kernel is all that the agent does in one way on Linux, and in another under gVisor.
type kernel interface {
	memoryLimit() int64
	// enforce sets the limits that the engine has not, and adds them and what else is particular to the report.
	enforce(a *agent, report *link.Report) error
	// probes has calls on the agent that only the syscall list refuses, each with its answer.
	probes() map[string]string

	counters() link.Counters
	usage() link.Usage
	// exhausted says that files, which killing a process does not free, leave too little memory for the agent and a shell.
	exhausted() bool

	// sparesAgent says that the agent would not be killed for memory if it had a command's oom_score_adj for a moment.
	sparesAgent() bool
	restartCPUCount()
	// addEvidence adds what could outlast a scrub, and shows in a way of this kernel's own.
	addEvidence(evidence link.Evidence)

	// killPatience is shorter than the daemon's, so that the agent reports survivors itself.
	killPatience() time.Duration
	// hangsUpOrphans says that a group which leads its session gets SIGHUP whenever one member ends while another is stopped.
	hangsUpOrphans() bool
	// signalsToReset has those whose handlers a new process drops before it lets them in, if it shares the agent's memory.
	signalsToReset() []unix.Signal
	// pipeFor makes a pipe that can be given to a user, which is nil for the agent's own.
	pipeFor(user *link.User, ends []int) error
	// noteStart is told of each process that the agent has started.
	noteStart()
	// markLimit is the resource whose soft limit holds a command's number.
	markLimit() int
	numberOf(pid int) (uint64, error)
	// unpack writes an archive under a root, and nowhere else.
	unpack(archive io.Reader, root *os.Root) (entries int64, skipped []string, err error)
	// openTerminal opens the other side of a new terminal.
	openTerminal(master int) (fd int, err error)
	// terminalsEnd says that Ctrl-D ends a terminal's input.
	terminalsEnd() bool
	// trueCause returns the error that Linux gives for a failed change at a path.
	trueCause(name string, err error) error
}

// ignoredBit changes nothing in the name of a limit. Where the syscall list guards the one that holds the numbers, it lets only this set it.
const ignoredBit = 1 << 32

// linux is the host's own kernel, on which the container's cgroup holds every limit.
type linux struct {
	group  cgroup.Group
	gauges *cgroup.Gauges
	limit  int64
	// cpuBefore is the time that earlier sandboxes have used in this container.
	cpuBefore atomic.Int64
}

func newLinux() *linux {
	group := cgroup.Own()
	return &linux{group: group, gauges: group.Open(), limit: group.MemoryLimit()}
}

func (l *linux) memoryLimit() int64      { return l.limit }
func (l *linux) counters() link.Counters { return l.gauges.Counters() }

func (l *linux) enforce(_ *agent, report *link.Report) error {
	l.group.ReportLimits(report)
	return nil
}

func (*linux) probes() map[string]string {
	return map[string]string{link.ProbeOnAgent: try(unix.SYS_SCHED_SETPARAM, 1, 0, 0)}
}

func (l *linux) usage() link.Usage {
	usage := link.Usage{Counters: l.counters(), SandboxUsage: l.gauges.Usage()}
	usage.CPUSeconds -= time.Duration(l.cpuBefore.Load()).Seconds()
	usage.Pids = max(usage.Pids-int64(threadCount()), 0)
	return usage
}

func (l *linux) exhausted() bool { return leavesNoRoom(l.gauges.SharedBytes(), l.limit) }

// leavesNoRoom allows a fraction for the kernel's own overhead on the files' pages.
func leavesNoRoom(fileBytes, limit int64) bool {
	var agent runtime.MemStats
	runtime.ReadMemStats(&agent)
	return fileBytes > limit-limit/128-int64(agent.HeapSys-agent.HeapReleased)-8<<20
}

func (l *linux) sparesAgent() bool {
	used := l.gauges.MemoryBytes()
	return used != cgroup.Unknown && used+lendingRoom < l.limit
}

func (l *linux) restartCPUCount() { l.cpuBefore.Store(int64(max(l.gauges.CPU(), 0))) }

func (l *linux) addEvidence(evidence link.Evidence) {
	var limits link.Report
	l.group.ReportLimits(&limits)
	evidence["limits"] = fmt.Sprint(limits.MemoryBytes, limits.SwapBytes, limits.CPUs, limits.Pids)
	for kind := range ipcRemovers() {
		evidence["System V "+kind] = readSmall("/proc/sysvipc/" + kind)
	}
}

func (*linux) killPatience() time.Duration { return link.Patience / 2 }

func (*linux) hangsUpOrphans() bool { return false }

func (*linux) signalsToReset() (all []unix.Signal) {
	for signal := range unix.Signal(64) {
		all = append(all, signal+1)
	}
	return all
}

func (*linux) pipeFor(_ *link.User, ends []int) error { return unix.Pipe2(ends, unix.O_CLOEXEC) }

func (*linux) noteStart() {}

// markLimit is one that Linux has not looked at since 2.4.
func (*linux) markLimit() int { return unix.RLIMIT_LOCKS }

func (*linux) numberOf(pid int) (uint64, error) {
	var limit unix.Rlimit
	err := unix.Prlimit(pid, unix.RLIMIT_LOCKS, nil, &limit)
	if errors.Is(err, unix.EPERM) {
		return numberFromProc(pid)
	}
	return limit.Cur, err
}

func (*linux) unpack(archive io.Reader, root *os.Root) (int64, []string, error) {
	return tree.Unpack(archive, root)
}

func (*linux) openTerminal(master int) (int, error) {
	peer, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(master), unix.TIOCGPTPEER, unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC)
	if errno != 0 {
		return 0, errno
	}
	return int(peer), nil
}

func (*linux) terminalsEnd() bool { return true }

func (*linux) trueCause(_ string, err error) error { return err }
