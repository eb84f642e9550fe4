package agent

import (
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A command must have the highest oom_score_adj from its first instruction, so that the kernel
// never prefers the agent as a victim. syscall.ForkExec cannot set that, nor enter Landlock, and
// a shell to do it would double the cost of a command and fail in an image that has none.
const (
	scorePath    = "/proc/self/oom_score_adj"
	commandScore = "1000"
)

// forkCopy starts a process in a copy of the agent's memory.
func forkCopy(plan *childPlan) (int, syscall.Errno) {
	defer runtime.KeepAlive(plan)
	plan.addDescriptors()
	// The /proc files of a non-dumpable process belong to root. It has dropped the link by now.
	plan.add(phasePrepare, unix.SYS_PRCTL, unix.PR_SET_DUMPABLE, 1)
	// Every lower number is taken, so the open gives this one.
	const scoreFD = childFDs
	cwd := unix.AT_FDCWD
	plan.add(phaseOptional, unix.SYS_CLOSE, scoreFD)
	plan.add(phasePrepare, unix.SYS_OPENAT, uintptr(cwd), pointerTo(unsafe.StringData(scorePath+"\x00")), unix.O_WRONLY|unix.O_CLOEXEC)
	plan.addWrite(phasePrepare, scoreFD, commandScore)
	plan.cloneFlags = unix.CLONE_VFORK
	plan.addCommand()
	return fork(plan.steps)
}

// fork has a new process take the steps. From the clone on, that may only make
// raw syscalls: no allocation, no stack growth, no pointer writes.
//
//go:norace
//go:noinline
func fork(steps []step) (int, syscall.Errno) {
	all, saved := ^uint64(0), uint64(0)
	// With signals blocked this goroutine cannot be preempted, and so stays on its thread.
	_, _, _ = syscall.RawSyscall6(unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK, uintptr(unsafe.Pointer(&all)), uintptr(unsafe.Pointer(&saved)), 8, 0, 0)
	pid, _, errno := syscall.RawSyscall6(unix.SYS_CLONE, uintptr(unix.SIGCHLD), 0, 0, 0, 0, 0)
	if pid != 0 || errno != 0 {
		_, _, _ = syscall.RawSyscall6(unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK, uintptr(unsafe.Pointer(&saved)), 0, 8, 0, 0)
		return int(pid), errno
	}
	for i := 0; i < len(steps); i++ {
		s := &steps[i]
		result, _, errno := syscall.RawSyscall6(s.trap, s.args[0], s.args[1], s.args[2], s.args[3], 0, 0)
		if result != 0 {
			i += int(s.skip)
		}
		if errno != 0 && s.phase != phaseOptional {
			s.errno = uint32(errno)
			_, _, _ = syscall.RawSyscall(unix.SYS_WRITE, failureFD, uintptr(unsafe.Pointer(&s.phase)), 8)
			break
		}
	}
	for {
		_, _, _ = syscall.RawSyscall(unix.SYS_EXIT_GROUP, 127, 0, 0)
	}
}
