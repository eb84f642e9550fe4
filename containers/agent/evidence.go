package agent

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/containers/link"
)

// evidence is all that code in the sandbox could have changed, and that would outlast its processes.
func (a *agent) evidence(s *scrubber) link.Evidence {
	evidence := link.Evidence{
		"privileges":         fmt.Sprint(readStatus()),
		"mounts":             readSmall("/proc/self/mountinfo"),
		"limits hit":         fmt.Sprint(a.kernel.counters()),
		"processes":          errnoName(unix.Kill(-1, 0)),
		"terminals":          sortedNames("/dev/pts"),
		"routes":             readSmall("/proc/net/route"),
		"sockets":            countSockets(),
		"flow labels":        readSmall("/proc/net/ip6_flowlabel"),
		"the agent's limits": ownLimits(a.kernel.markLimit()),
		"the agent's turns":  ownScheduling(),
	}
	a.kernel.addEvidence(evidence)
	for place := range s.modes {
		evidence[place] = describePlace(place)
	}
	return evidence
}

// readSmall returns a file of the kernel's, or the reason that it cannot. It takes half the calls of os.ReadFile.
func readSmall(name string) string {
	fd, err := unix.Open(name, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return errnoName(err)
	}
	defer unix.Close(fd)
	var text strings.Builder
	var buffer [4096]byte
	for {
		n, err := unix.Read(fd, buffer[:])
		if err != nil {
			return errnoName(err)
		}
		if n == 0 {
			return text.String()
		}
		text.Write(buffer[:n])
	}
}

func sortedNames(dir string) string {
	names, err := namesIn(dir)
	slices.Sort(names)
	return fmt.Sprintf("%.1000q %v", names[:min(len(names), 100)], err)
}

// describePlace includes the space and the inodes that are free, which shows a file that has no name any more.
func describePlace(place string) string {
	fd, err := unix.Open(place, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return errnoName(err)
	}
	defer unix.Close(fd)
	var stat unix.Stat_t
	var space unix.Statfs_t
	statErr := unix.Fstat(fd, &stat)
	spaceErr := unix.Fstatfs(fd, &space)
	flags, _ := unix.IoctlGetUint32(fd, unix.FS_IOC_GETFLAGS) // a tmpfs has none before Linux 6.0
	return fmt.Sprint(sortedNames(place), attributesOf(place), stat.Mode, stat.Uid, stat.Gid, flags, space.Bfree, space.Ffree, statErr, spaceErr)
}

// countSockets includes those that no process holds: one that waits to close, or that was sent to itself.
func countSockets() string {
	counts := []string{"unix", strconv.Itoa(strings.Count(readSmall("/proc/net/unix"), "\n"))}
	for line := range strings.Lines(readSmall("/proc/net/sockstat") + readSmall("/proc/net/sockstat6")) {
		fields := strings.Fields(line)
		for i := 1; i+1 < len(fields); i += 2 {
			// The other figures are the whole host's, or lag behind.
			if name := fields[i]; name == "inuse" || name == "tw" {
				counts = append(counts, fields[0], name, fields[i+1])
			}
		}
	}
	return strings.Join(counts, " ")
}

// The syscall list guards PID 1 from changes to its limits and scheduling, but cannot tell
// the ids of its other threads from a command's. A new command inherits both from the agent.

func ownLimits(mark int) string {
	var limits [unix.RLIMIT_RTTIME + 1]unix.Rlimit
	for resource := range limits {
		_ = unix.Getrlimit(resource, &limits[resource]) // one that the kernel lacks stays zero
	}
	limits[mark].Cur = 0 // the last command's number
	return fmt.Sprint(limits)
}

// ownScheduling gives each different way in which a thread of the agent is scheduled.
func ownScheduling() string {
	type scheduling struct {
		priority, policy, io uintptr
		cpus                 unix.CPUSet
	}
	const ioprioWhoProcess = 1
	var found []scheduling
	threads, err := namesIn("/proc/self/task")
	for _, name := range threads {
		tid, _ := strconv.Atoi(name) // all are numbers
		var s scheduling
		s.priority, _, _ = unix.RawSyscall(unix.SYS_GETPRIORITY, unix.PRIO_PROCESS, uintptr(tid), 0)
		s.policy, _, _ = unix.RawSyscall(unix.SYS_SCHED_GETSCHEDULER, uintptr(tid), 0, 0)
		s.io, _, _ = unix.RawSyscall(unix.SYS_IOPRIO_GET, ioprioWhoProcess, uintptr(tid), 0)
		_, _, _ = unix.RawSyscall(unix.SYS_SCHED_GETAFFINITY, uintptr(tid), unsafe.Sizeof(s.cpus), uintptr(unsafe.Pointer(&s.cpus)))
		if !slices.Contains(found, s) {
			found = append(found, s)
		}
	}
	return fmt.Sprint(found, err)
}
