package agent

import (
	"maps"
	"os"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// stopPatience bounds the wait for processes to stop. One that waits in the kernel, as the parent of a vfork does, stops only when it comes out.
const stopPatience = 2 * time.Second

// hold stops the commands' timeouts, and if asked every other process, until release.
func (a *agent) hold(stopProcesses bool) {
	a.session.Clock().Stop()
	a.holding.Lock()
	defer a.holding.Unlock()
	if !stopProcesses || a.wereStopped != nil {
		return
	}
	a.threads.gate.do(func() {
		a.wereStopped = processStates()
		maps.DeleteFunc(a.wereStopped, func(_ int, state byte) bool { return state != 'T' })
		a.stopEverything(time.Now().Add(stopPatience))
	})
}

// keepHeld stops a command that has started after the others were stopped.
func (a *agent) keepHeld() {
	deadline := time.Now().Add(stopPatience) // before the lock, so that the waits of several commands do not add up
	a.holding.Lock()
	defer a.holding.Unlock()
	if a.wereStopped != nil {
		a.threads.gate.do(func() { a.stopEverything(deadline) })
	}
}

// stopEverything signals until no process is active, since gVisor can lose a SIGSTOP that comes during an exec.
func (a *agent) stopEverything(deadline time.Time) {
	for {
		a.children.stopAll()
		states := slices.Collect(maps.Values(processStates()))
		if !slices.ContainsFunc(states, isActive) || time.Now().After(deadline) {
			return
		}
		time.Sleep(time.Millisecond)
	}
}

func isActive(state byte) bool { return state == 'R' || state == 'S' || state == 'D' }

// release leaves stopped those that were before. Children go on before their parents, so that no shell sees a job stop.
func (a *agent) release() {
	defer a.session.Clock().Start()
	a.holding.Lock()
	defer a.holding.Unlock()
	if a.wereStopped == nil {
		return
	}
	a.threads.gate.do(func() {
		for _, pid := range slices.Backward(slices.Sorted(maps.Keys(processStates()))) {
			if a.wereStopped[pid] == 0 {
				_ = unix.Kill(pid, unix.SIGCONT)
			}
		}
	})
	a.wereStopped = nil
}

// processStates returns the letter that /proc gives each process but the agent.
func processStates() map[int]byte {
	states := map[int]byte{}
	entries, _ := os.ReadDir("/proc") // what it has read by then counts
	for _, entry := range entries {
		pid, notPid := strconv.Atoi(entry.Name())
		if notPid != nil || pid == 1 {
			continue
		}
		if stat := procStat(pid); len(stat) > 0 {
			states[pid] = stat[0][0]
		}
	}
	return states
}
