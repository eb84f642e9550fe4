package agent

import (
	"errors"
	"runtime"
	"runtime/debug"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers/link"
)

// exec runs one command to its end. The command has ended when its first
// process has, whatever that left running.
func (a *agent) exec(command *link.Exec, stream *link.Stream) (link.Exit, error) {
	before, began := a.kernel.counters(), time.Now()
	beganByClock := a.session.Clock().Now()
	process, err := a.spawn(command)
	a.dropText(command)
	a.keepHeld()
	if err != nil {
		err = stream.SendJSON(link.KindReply, link.Started{Failure: err.Error(), NotFound: errors.Is(err, errNotInPath), Counters: before})
		return link.Exit{Wall: time.Since(began), Counters: a.kernel.counters()}, err
	}
	// If this fails the stream has ended, and obey cancels the command.
	_ = stream.SendJSON(link.KindReply, link.Started{Number: process.number, Pid: process.pid, Counters: before})

	pumps := []*pump{a.startPump(process.stdio.stdout, link.KindData, stream, process.stdio.tty)}
	if process.stdio.stderr != nil {
		pumps = append(pumps, a.startPump(process.stdio.stderr, link.KindStderr, stream, false))
	}
	cancelled := make(chan struct{})
	go a.obey(process, stream, cancelled)

	exit := link.Exit{Stopped: a.await(process, command, beganByClock, cancelled)}
	if exit.Stopped != "" {
		exit.Survivors = !a.children.kill(process, a.threads.gate)
	}
	if !exit.Survivors {
		<-process.exited
		if process.status.Signaled() {
			exit.Signal = int(process.status.Signal())
		} else {
			exit.Code = process.status.ExitStatus()
		}
	}
	exit.Wall, exit.CPU, exit.PeakBytes = time.Since(began), time.Duration(process.cpu.Load()), process.peakBytes.Load()
	exit.Counters = a.kernel.counters()
	exit.Exhausted = exit.Counters.OOMKills > before.OOMKills && a.kernel.exhausted()
	exit.DiskFull = exit.Code != 0 && a.diskFull()

	a.children.forget(process)
	if process.stdio.stdin != nil && !process.stdio.tty {
		_ = process.stdio.stdin.Close()
	}
	for _, p := range pumps {
		p.finish()
	}
	return exit, nil
}

// dropText lets go of what was needed only to start a command, which may run for hours.
func (a *agent) dropText(command *link.Exec) {
	large := int64(len(command.Shell)) > a.sizes.Memory/128
	command.Shell, command.Argv, command.Env = nil, nil, nil
	if large {
		debug.FreeOSMemory() // the shell is about to need as much
	}
}

// await returns when the process exits, or with the reason to end it. began is by the link's clock.
func (a *agent) await(process *child, command *link.Exec, began time.Time, cancelled <-chan struct{}) api.Outcome {
	var timeout <-chan struct{}
	var checkCPU <-chan time.Time
	if command.Timeout > 0 {
		clock := a.session.Clock()
		var stop func()
		timeout, stop = clock.After(command.Timeout - clock.Now().Sub(began))
		defer stop()
	}
	for used := time.Duration(0); ; {
		if command.CPU > 0 {
			// Look again when it could first have used up the rest.
			checkCPU = time.After(max((command.CPU-used)/time.Duration(runtime.NumCPU()), 2*clockTick))
		}
		var outcome api.Outcome
		select {
		case <-process.exited:
			return ""
		case <-cancelled:
			outcome = api.OutcomeCancelled
		case <-timeout:
			outcome = api.OutcomeTimedOut
		case <-checkCPU:
			a.threads.gate.do(func() { used = a.children.cpuTime(process) })
			if used < command.CPU {
				continue
			}
			outcome = api.OutcomeCPUExceeded
		}
		select {
		case <-process.exited:
			return ""
		default:
			return outcome
		}
	}
}

// obey acts on the daemon's control frames. The stream's end is a cancel too.
func (a *agent) obey(process *child, stream *link.Stream, cancelled chan<- struct{}) {
	defer close(cancelled)
	for {
		var control link.Control
		if stream.Receive(link.KindControl, &control) != nil || control.Cancel {
			return
		}
		if control.Signal != 0 {
			a.children.signalGroup(process, unix.Signal(control.Signal))
		}
		if control.AskCPU {
			var used time.Duration
			a.threads.gate.do(func() { used = a.children.cpuTime(process) })
			_ = stream.SendJSON(link.KindControl, used) // a failure shows in the next read
		}
		if control.Resize != nil && process.stdio.tty {
			_ = resize(process.stdio.stdout, *control.Resize) // fails only once the terminal has closed
		}
	}
}
