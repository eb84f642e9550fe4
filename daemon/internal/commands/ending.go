package commands

import (
	"errors"
	"fmt"
	"syscall"
	"time"

	"github.com/docker/go-units"
	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers/link"
	"github.com/sandboxd/sandboxd/daemon/internal/sandboxes"
)

// Ending is a result that holds no output, with its message in its two parts.
type Ending struct {
	api.Result
	// Destroyed says why the command's sandbox was destroyed after it, or is empty.
	Destroyed string
}

// Explain replaces the cause of the ending in the message.
func (e *Ending) Explain(cause string) {
	e.Message = cause
	if e.Destroyed == "" {
		return
	}
	if cause != "" {
		e.Message += "; "
	}
	e.Message += "the sandbox was destroyed, because " + e.Destroyed
}

// Judge says how a process ended that was started on the link itself, given what its Wait returned.
func Judge(lease *sandboxes.Lease, process *link.Process, exit link.Exit, err error) Ending {
	r := &Running{lease: lease, process: process, began: time.Now()}
	return r.conclude(exit, err)
}

func (r *Running) conclude(exit link.Exit, err error) Ending {
	if err != nil {
		return Ending{Result: r.lost()}
	}
	ending := Ending{Result: r.judge(exit)}
	if exit.Survivors {
		r.lease.End(api.EndFailed)
		ending.Destroyed = "some of the command's processes would not die"
	} else if exit.Exhausted {
		r.lease.End(api.EndOOMKilled)
		ending.Destroyed = "its files leave no memory to run anything in"
	}
	ending.Explain(ending.Message)
	return ending
}

func (r *Running) memoryLimit() string {
	limit := r.lease.Plan.Limits.MemoryBytes
	return fmt.Sprintf("the sandbox's memory limit is %s (%d bytes)", units.BytesSize(float64(limit)), limit)
}

func (r *Running) lost() api.Result {
	result := api.Result{Outcome: api.OutcomeSandboxLost, LimitsHit: []string{}, Usage: api.Usage{WallSeconds: time.Since(r.began).Seconds()}}
	gone, _ := errors.AsType[*api.Error](r.lease.Explain(link.ErrClosed))
	result.Message = "the sandbox " + sandboxes.Fate(gone.EndReason, gone.EndDetail)
	if gone.EndReason == api.EndOOMKilled {
		result.Outcome = api.OutcomeOOMKilled
		result.LimitsHit = []string{api.LimitMemory}
		result.Message += "; " + r.memoryLimit()
	}
	if gone.EndReason == api.EndDiskExceeded {
		result.LimitsHit = []string{api.LimitDisk}
		result.Message += fmt.Sprintf("; its disk is %s", units.BytesSize(float64(r.lease.Plan.Limits.DiskBytes)))
	}
	return result
}

func signalName(number int) *string {
	if name := unix.SignalName(syscall.Signal(number)); name != "" {
		return &name
	}
	return new(fmt.Sprintf("SIG%d", number))
}

func (r *Running) judge(exit link.Exit) api.Result {
	result := api.Result{
		Usage:     api.Usage{WallSeconds: exit.Wall.Seconds(), CPUSeconds: exit.CPU.Seconds(), PeakMemoryBytes: exit.PeakBytes},
		LimitsHit: r.LimitsHit(exit.Counters),
	}
	if exit.DiskFull && r.lease.Plan.Quota == api.QuotaHard {
		result.LimitsHit = append(result.LimitsHit, api.LimitDisk)
	}
	result.Outcome, result.Message = r.cause(exit)
	if exit.Signal != 0 {
		result.Signal = signalName(exit.Signal)
	}
	if r.process.Failure == "" && exit.Stopped == "" && exit.Signal == 0 {
		result.ExitCode = &exit.Code
	}
	return result
}

func (r *Running) cause(exit link.Exit) (outcome api.Outcome, message string) {
	// A shell reports its child's SIGKILL as 137. Without the cgroup's counter, neither says anything.
	killed := exit.Signal == int(unix.SIGKILL) || exit.Code == 137
	switch {
	case r.process.Failure != "":
		return api.OutcomeStartFailed, r.process.Failure
	case exit.Stopped == api.OutcomeTimedOut:
		return exit.Stopped, fmt.Sprintf("timed out after %v s", r.timeoutSeconds)
	case exit.Stopped == api.OutcomeCPUExceeded:
		return exit.Stopped, fmt.Sprintf("used up its %v s of CPU time", r.cpuSeconds)
	case exit.Stopped != "":
		return api.OutcomeCancelled, "cancelled"
	case killed && exit.Counters.OOMKills > r.process.Counters.OOMKills:
		return api.OutcomeOOMKilled, "killed for lack of memory: " + r.memoryLimit()
	case exit.Signal != 0:
		return api.OutcomeSignaled, "killed by " + *signalName(exit.Signal)
	}
	return api.OutcomeExited, ""
}
