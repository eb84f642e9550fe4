package agent

import (
	"math"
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

// phase says what a new process was doing when it failed.
type phase uint32

const (
	phaseOptional phase = iota // a failure is passed over
	phasePrepare
	phaseUser
	phaseChdir
	phaseExec
)

// step is one syscall of a new process. That has no working Go runtime, so all that it
// does is laid out beforehand. If a step fails, the process writes the step's
// last two fields to failureFD, and exits.
type step struct {
	trap uintptr
	args [4]uintptr
	// skip is for a clone: that many of the next steps are for the new process alone.
	skip  uintptr
	phase phase
	errno uint32
}

// childPlan is what a new process is to become. Its steps point into it, so it must be kept alive until they are done.
type childPlan struct {
	hangsUpOrphans bool          // as the kernel says
	cloneFlags     uintptr       // for a process that only takes steps
	fds            [childFDs]int // what to put at each number; 0 for nothing
	tty            bool
	path, cwd      *byte
	argv, env      []*byte
	as             *link.User // nil to stay the agent's user
	traceable      bool

	steps []step
	// zeros is both an empty set of signals and the kernel's struct sigaction for a default action.
	zeros *[4]uint64
}

func (p *childPlan) add(phase phase, trap uintptr, args ...uintptr) {
	next := step{trap: trap, phase: phase}
	copy(next.args[:], args)
	p.steps = append(p.steps, next)
}

// pointerTo is for what never moves: a constant, or something that the plan points to, which is on the heap.
func pointerTo[T any](value *T) uintptr { return uintptr(unsafe.Pointer(value)) }

func (p *childPlan) addWrite(phase phase, fd int, text string) {
	p.add(phase, unix.SYS_WRITE, uintptr(fd), pointerTo(unsafe.StringData(text)), uintptr(len(text)))
}

// addDescriptors leaves the process its own descriptors, and none of the agent's.
func (p *childPlan) addDescriptors() {
	for to := childFDs - 1; to >= 0; to-- {
		flags := 0
		if to >= failureFD {
			flags = unix.O_CLOEXEC
		}
		if p.fds[to] != 0 {
			p.add(phasePrepare, unix.SYS_DUP3, uintptr(p.fds[to]), uintptr(to), uintptr(flags))
		}
	}
	// Kernels before 5.9 leave this to the exec.
	p.add(phaseOptional, unix.SYS_CLOSE_RANGE, childFDs, math.MaxInt32, 0) // gVisor takes no higher
}

// addCommand confines the process, and runs its program.
func (p *childPlan) addCommand() {
	// This fails only if Docker already runs at a lower priority.
	p.add(phaseOptional, unix.SYS_SETPRIORITY, unix.PRIO_PROCESS, 0, commandNice)
	p.addGroup()
	if p.tty {
		p.add(phasePrepare, unix.SYS_IOCTL, 0, unix.TIOCSCTTY)
	}
	if p.fds[rulesetFD] != 0 {
		p.add(phasePrepare, unix.SYS_LANDLOCK_RESTRICT_SELF, rulesetFD)
	}
	if p.as != nil {
		p.add(phaseUser, unix.SYS_SETGROUPS, uintptr(len(p.as.Groups)), pointerTo(unsafe.SliceData(p.as.Groups)))
		p.add(phaseUser, unix.SYS_SETGID, uintptr(p.as.GID))
		p.add(phaseUser, unix.SYS_SETUID, uintptr(p.as.UID))
	}
	if p.traceable {
		// Yama would let only its ancestors attach. Without Yama this fails, and is not needed.
		p.add(phaseOptional, unix.SYS_PRCTL, unix.PR_SET_PTRACER, unix.PR_SET_PTRACER_ANY)
	}
	p.add(phaseChdir, unix.SYS_CHDIR, pointerTo(p.cwd))
	p.add(phaseOptional, unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK, pointerTo(p.zeros), 0, 8)
	p.add(phaseExec, unix.SYS_EXECVE, pointerTo(p.path), pointerTo(unsafe.SliceData(p.argv)), pointerTo(unsafe.SliceData(p.env)))
}

// addGroup gives the process a group of its own, and where that is harmless or needed a session.
func (p *childPlan) addGroup() {
	switch {
	case !p.hangsUpOrphans:
		p.add(phasePrepare, unix.SYS_SETSID)
	case p.tty:
		p.add(phasePrepare, unix.SYS_SETSID)
		p.addAnchor()
	default:
		// An anchor would add half to a short command's time. The agent's session holds this group until an orphan in it ends.
		p.add(phasePrepare, unix.SYS_SETPGID)
	}
}

// addAnchor keeps gVisor from taking the new group for one that has just been orphaned, which it would
// do at each death in it. If another member were stopped then, all would get SIGHUP.
//
// It counts the members whose parent is in another group of the session, and does not count anew when a parent
// dies. So a child has a child, moves to a group of its own, and ends. The count then stays at one.
func (p *childPlan) addAnchor() {
	p.addProcess(func() {
		p.addProcess(func() {})
		p.add(phaseOptional, unix.SYS_SETPGID)
	})
	anyChild := -1
	p.add(phaseOptional, unix.SYS_WAIT4, uintptr(anyChild), 0, unix.WALL)
}

// addProcess has a child take the steps that addSteps adds, and exit. If there is no room for one, they are passed over.
func (p *childPlan) addProcess(addSteps func()) {
	clone := len(p.steps)
	p.add(phaseOptional, unix.SYS_CLONE, p.cloneFlags)
	addSteps()
	p.add(phaseOptional, unix.SYS_EXIT_GROUP)
	p.steps[clone].skip = uintptr(len(p.steps) - clone - 1)
}
