package agent

import (
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/containers/link"
)

// The descriptors of a new process, after standard input, output and error.
const (
	scriptFD  = 3 // a script too long for an argument
	failureFD = 4 // closed by a successful exec
	rulesetFD = 5
	childFDs  = 6
)

// commandNice lets the agent answer promptly while commands use up the CPU
// limit. Priorities count only within the sandbox's cgroup.
const commandNice = 10

// childStep says what a new process was doing when it failed.
type childStep uint32

const (
	stepPrepare childStep = iota + 1
	stepUser
	stepChdir
	stepExec
)

// childFailure is what a new process writes to failureFD.
type childFailure struct {
	step  childStep
	errno uint32
}

// childPlan is all that a new process needs, laid out for raw syscalls.
type childPlan struct {
	fds        [childFDs]int // what to put at each number; 0 for nothing
	tty        bool
	path, cwd  *byte
	argv, env  []*byte
	scorePath  *byte
	scoreValue []byte
	as         *link.User // nil to stay the agent's user
	traceable  bool
}

// fork starts a process. syscall.ForkExec cannot serve: between fork and exec
// the child must raise its own oom_score_adj, so that the kernel never prefers
// the agent as a victim, and then enter Landlock. Having a shell do the first
// would double the cost of a command and fail in an image with no shell.
//
// The child has one thread and no working Go runtime, so from the clone on it
// may only make raw syscalls: no allocation, no stack growth, no pointer writes.
//
//go:norace
//go:noinline
func fork(plan *childPlan) (int, syscall.Errno) {
	all, none, saved := ^uint64(0), uint64(0), uint64(0)
	failure := childFailure{step: stepPrepare}
	cwd := unix.AT_FDCWD
	var score uintptr

	// With signals blocked this goroutine cannot be preempted, and so stays on its thread.
	_, _, _ = syscall.RawSyscall6(unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK, uintptr(unsafe.Pointer(&all)), uintptr(unsafe.Pointer(&saved)), 8, 0, 0)
	pid, _, errno := syscall.RawSyscall6(unix.SYS_CLONE, uintptr(unix.SIGCHLD), 0, 0, 0, 0, 0)
	if pid != 0 || errno != 0 {
		_, _, _ = syscall.RawSyscall6(unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK, uintptr(unsafe.Pointer(&saved)), 0, 8, 0, 0)
		return int(pid), errno
	}

	for to := childFDs - 1; to >= 0; to-- {
		flags := 0
		if to >= failureFD {
			flags = unix.O_CLOEXEC
		}
		if plan.fds[to] != 0 {
			if _, _, errno = syscall.RawSyscall(unix.SYS_DUP3, uintptr(plan.fds[to]), uintptr(to), uintptr(flags)); errno != 0 {
				goto fail
			}
		}
	}
	// Drop the link before becoming dumpable. Kernels before 5.9 leave it to the exec.
	_, _, _ = syscall.RawSyscall(unix.SYS_CLOSE_RANGE, childFDs, ^uintptr(0)>>32, 0)
	// The /proc files of a non-dumpable process belong to root.
	if _, _, errno = syscall.RawSyscall(unix.SYS_PRCTL, unix.PR_SET_DUMPABLE, 1, 0); errno != 0 {
		goto fail
	}
	if score, _, errno = syscall.RawSyscall(unix.SYS_OPENAT, uintptr(cwd), uintptr(unsafe.Pointer(plan.scorePath)), unix.O_WRONLY|unix.O_CLOEXEC); errno != 0 {
		goto fail
	}
	if _, _, errno = syscall.RawSyscall(unix.SYS_WRITE, score, uintptr(unsafe.Pointer(unsafe.SliceData(plan.scoreValue))), uintptr(len(plan.scoreValue))); errno != 0 {
		goto fail
	}
	// This fails only if Docker already runs at a lower priority.
	_, _, _ = syscall.RawSyscall(unix.SYS_SETPRIORITY, unix.PRIO_PROCESS, 0, commandNice)
	if _, _, errno = syscall.RawSyscall(unix.SYS_SETSID, 0, 0, 0); errno != 0 {
		goto fail
	}
	if plan.tty {
		if _, _, errno = syscall.RawSyscall(unix.SYS_IOCTL, 0, unix.TIOCSCTTY, 0); errno != 0 {
			goto fail
		}
	}
	if plan.fds[rulesetFD] != 0 {
		if _, _, errno = syscall.RawSyscall(unix.SYS_LANDLOCK_RESTRICT_SELF, rulesetFD, 0, 0); errno != 0 {
			goto fail
		}
	}
	if plan.as != nil {
		failure.step = stepUser
		if _, _, errno = syscall.RawSyscall(unix.SYS_SETGROUPS, uintptr(len(plan.as.Groups)), uintptr(unsafe.Pointer(unsafe.SliceData(plan.as.Groups))), 0); errno != 0 {
			goto fail
		}
		if _, _, errno = syscall.RawSyscall(unix.SYS_SETGID, uintptr(plan.as.GID), 0, 0); errno != 0 {
			goto fail
		}
		if _, _, errno = syscall.RawSyscall(unix.SYS_SETUID, uintptr(plan.as.UID), 0, 0); errno != 0 {
			goto fail
		}
	}
	if plan.traceable {
		// Yama would let only its ancestors attach. Without Yama this fails, and is not needed.
		_, _, _ = syscall.RawSyscall(unix.SYS_PRCTL, unix.PR_SET_PTRACER, unix.PR_SET_PTRACER_ANY, 0)
	}
	failure.step = stepChdir
	if _, _, errno = syscall.RawSyscall(unix.SYS_CHDIR, uintptr(unsafe.Pointer(plan.cwd)), 0, 0); errno != 0 {
		goto fail
	}
	failure.step = stepExec
	_, _, _ = syscall.RawSyscall6(unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK, uintptr(unsafe.Pointer(&none)), 0, 8, 0, 0)
	_, _, errno = syscall.RawSyscall(unix.SYS_EXECVE, uintptr(unsafe.Pointer(plan.path)),
		uintptr(unsafe.Pointer(unsafe.SliceData(plan.argv))), uintptr(unsafe.Pointer(unsafe.SliceData(plan.env))))

fail:
	failure.errno = uint32(errno)
	_, _, _ = syscall.RawSyscall(unix.SYS_WRITE, failureFD, uintptr(unsafe.Pointer(&failure)), unsafe.Sizeof(failure))
	for {
		_, _, _ = syscall.RawSyscall(unix.SYS_EXIT_GROUP, 127, 0, 0)
	}
}
