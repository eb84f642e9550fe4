package agent

import (
	"errors"
	"math"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers/link"
)

// setup applies the syscall list and the filesystem policy, and reports what the kernel
// says of this process. The daemon calls it once, before anything else has run.
func (a *agent) setup(setup link.Setup) (link.Report, error) {
	stopIgnoringLibcSignals()
	report := link.Report{RootWrite: tryRootWrite(), RealPaths: map[string]string{}}
	if setup.Disk != nil {
		if err := a.readyDisk(*setup.Disk, &report); err != nil {
			return report, api.Errorf(api.CodeConflict, "the image cannot be made ready on a disk: %.500v", err)
		}
	}
	// These come first, since the list would answer for the engine's filter.
	report.Ptrace = tryPtrace()
	report.Userfaultfd = try(unix.SYS_USERFAULTFD, math.MaxUint32, 0, 0)
	if setup.Debug {
		a.debug.Store(true)
		report.Debug = tryDebuggers()
	}
	report.Filter = a.filter(setup.Filter)
	report.Fallocate = errnoName(unix.Fallocate(-1, 0, 0, 1))
	report.SetID = trySetID()
	report.IPv6 = try(unix.SYS_SOCKET, unix.AF_INET6, math.MaxUint32, 0) // EINVAL, if it gets through
	for _, place := range setup.Writable {
		report.RealPaths[place.Path], _ = filepath.EvalSymlinks(place.Path) // a missing one fails its check
	}
	if err := a.kernel.enforce(a, &report); err != nil {
		return report, err
	}
	if setup.Filesystem != nil {
		report.Landlock = a.confine(setup.Filesystem)
	}
	var failures [5]error
	report.Status, failures[0] = readStatus()
	failures[1] = reportMounts(&report)
	report.Interfaces, failures[2] = readInterfaces()
	report.Routes, failures[3] = readRoutes()
	if setup.Reuse {
		failures[4] = a.prepareScrub(&report)
	}
	return report, errors.Join(failures[:]...)
}

// stopIgnoringLibcSignals covers the two that Go leaves to the C library, and so cannot catch.
// glibc's posix_spawn ignores them, so an engine that was started that way hands that down to commands.
func stopIgnoringLibcSignals() {
	var byDefault [4]uint64 // the kernel's struct sigaction
	for _, signal := range []uintptr{32, 34} {
		_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, signal, uintptr(unsafe.Pointer(&byDefault)), 0, 8, 0, 0)
	}
}

func errnoName(err error) string {
	if errno, ok := errors.AsType[unix.Errno](err); ok && errno != 0 {
		return unix.ErrnoName(errno)
	}
	return "allowed"
}

// tryRootWrite expects EROFS. A root that merely is not ours gives EACCES.
func tryRootWrite() string {
	const probe = "/.sandboxd-probe"
	defer func() { _ = unix.Rmdir(probe) }()
	return errnoName(unix.Mkdir(probe, 0o700))
}

// tryPtrace expects EPERM. Under Docker's default profile, pid 0 gives ESRCH.
func tryPtrace() string {
	_, _, errno := unix.RawSyscall(unix.SYS_PTRACE, unix.PTRACE_CONT, 0, 0)
	return errnoName(errno)
}

// tryDebuggers shows that a debugger gets no hold on the agent.
func tryDebuggers() link.Debug {
	found := link.Debug{Agent: link.AgentClosed}
	if dumpable, err := unix.PrctlRetInt(unix.PR_GET_DUMPABLE, 0, 0, 0, 0); err != nil || dumpable != 0 {
		found.Agent = "dumpable"
	}
	if unix.CloseRange(math.MaxInt32, math.MaxInt32, 0) != nil {
		found.Agent = "a new process holds the link until it runs its program, as on Linux before 5.9"
	}
	return found
}

// trySetID gives EPERM where setuid modes are refused, and elsewhere EBADF.
func trySetID() string { return errnoName(unix.Fchmod(-1, unix.S_ISUID)) }

func readStatus() (map[string]string, error) {
	text, err := os.ReadFile("/proc/self/status")
	status := map[string]string{}
	for line := range strings.Lines(string(text)) {
		key, value, _ := strings.Cut(line, ":")
		if strings.HasPrefix(key, "Cap") || slices.Contains([]string{"Uid", "Gid", "Groups", "NoNewPrivs", "Seccomp"}, key) {
			status[key] = strings.Join(strings.Fields(value), " ")
		}
	}
	return status, err
}

func readInterfaces() ([]string, error) {
	interfaces, err := net.Interfaces()
	var up []string
	for _, candidate := range interfaces {
		if candidate.Flags&net.FlagUp != 0 {
			up = append(up, candidate.Name)
		}
	}
	return up, err
}

func readRoutes() ([]string, error) {
	var routes []string
	for _, table := range []struct {
		path   string
		column int
	}{{"/proc/net/route", 0}, {"/proc/net/ipv6_route", 9}} {
		text, err := os.ReadFile(table.path)
		if err != nil && !errors.Is(err, os.ErrNotExist) { // a kernel without that protocol
			return nil, err
		}
		for line := range strings.Lines(string(text)) {
			if fields := strings.Fields(line); len(fields) > table.column {
				if name := fields[table.column]; name != "lo" && name != "Iface" {
					routes = append(routes, name)
				}
			}
		}
	}
	return routes, nil
}
