package agent

import (
	"os"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

// lendingRoom is the free memory below which the agent does not raise its own score, even for a moment.
const lendingRoom = 32 << 20

// forker starts processes. Copying the agent's memory, only to drop it at the exec, costs more
// than the rest of a short command. So where it can, it lends a new process that memory.
type forker struct {
	kernel kernel
	// scoreFD is the agent's own oom_score_adj, which it can open only while it is dumpable. It is -1 if that failed.
	scoreFD  int
	ownScore string
}

func newForker(k kernel) *forker {
	score, err := os.ReadFile(scorePath)
	f := &forker{kernel: k, scoreFD: -1, ownScore: string(score)}
	if err == nil {
		f.scoreFD, _ = unix.Open(scorePath, unix.O_WRONLY|unix.O_CLOEXEC, 0)
	}
	return f
}

// start must not be called twice at once.
func (f *forker) start(plan *childPlan) (int, syscall.Errno) {
	plan.zeros = new([4]uint64)
	if !f.mayLend(plan) || f.setScore(commandScore) != nil {
		return forkCopy(plan)
	}
	// A process in the agent's memory is as non-dumpable as the agent, and cannot open its own
	// score. So it inherits the agent's, and its first step is to set that back.
	defer func() { _ = f.setScore(f.ownScore) }() // in case it never ran
	defer runtime.KeepAlive(plan)
	plan.addWrite(phaseOptional, f.scoreFD, f.ownScore)
	plan.addDescriptors()
	// Go's handlers would act on the agent's memory.
	for _, signal := range f.kernel.signalsToReset() {
		plan.add(phaseOptional, unix.SYS_RT_SIGACTION, uintptr(signal), pointerTo(plan.zeros), 0, 8)
	}
	plan.cloneFlags = unix.CLONE_VM | unix.CLONE_VFORK
	plan.addCommand()
	pid, errno := vfork(&plan.steps[0])
	return int(pid), syscall.Errno(errno)
}

// mayLend is false for a process that another user or a debugger could get hold of.
func (f *forker) mayLend(plan *childPlan) bool {
	if !hasVfork || plan.as != nil || plan.traceable {
		return false
	}
	return f.kernel.sparesAgent()
}

func (f *forker) setScore(score string) error {
	_, err := rawCall(unix.SYS_WRITE, uintptr(f.scoreFD), []byte(score))
	return err
}
