// Package commands runs programs in a sandbox, in the foreground or the
// background, and says truthfully how each ended.
package commands

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"syscall"
	"time"

	"github.com/docker/go-units"
	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers/link"
	"github.com/sandboxd/sandboxd/daemon/internal/events"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
	"github.com/sandboxd/sandboxd/daemon/internal/sandboxes"
)

const maxScriptBytes = 8 << 20

// Check refuses a command that cannot be run, without quoting any of it.
func Check(command api.Command) error {
	switch {
	case (command.Shell == "") == (len(command.Argv) == 0):
		return api.Errorf(api.CodeInvalidRequest, "give exactly one of shell and argv, and not an empty one")
	case command.Stdin != "" && len(command.StdinBase64) > 0:
		return api.Errorf(api.CodeInvalidRequest, "give stdin or stdin_base64, not both")
	case strings.ContainsRune(command.Shell, 0):
		return api.Errorf(api.CodeInvalidRequest, "shell: holds a NUL byte; send binary data as stdin_base64 or as a file")
	case len(command.Shell) > maxScriptBytes:
		return api.TooLarge("shell", int64(len(command.Shell)), maxScriptBytes)
	case len(command.Argv) > 0 && command.Argv[0] == "":
		return api.Errorf(api.CodeInvalidRequest, "argv[0]: must name a program")
	}
	total := 0
	for i, argument := range command.Argv {
		total += len(argument) + 9 // and its NUL and pointer
		if strings.ContainsRune(argument, 0) {
			return api.Errorf(api.CodeInvalidRequest, "argv[%d]: holds a NUL byte", i)
		} else if len(argument) > policy.MaxArgumentBytes {
			return api.TooLarge(fmt.Sprintf("argv[%d]", i), int64(len(argument)), policy.MaxArgumentBytes)
		}
	}
	if total > policy.MaxVectorBytes {
		return api.TooLarge("argv", int64(total), policy.MaxVectorBytes)
	}
	if command.Cwd != "" {
		if err := policy.CheckPath("cwd", command.Cwd); err != nil {
			return err
		}
	}
	return policy.CheckEnv(command.Env)
}

// Options are the ways to start a command that an api.Command cannot say.
type Options struct {
	// KeepStdin leaves standard input open, for Running.Input.
	KeepStdin bool
	TTY       *link.Size
}

// Running is a command that was asked to start. Its owner must call Wait.
type Running struct {
	lease   *sandboxes.Lease
	command api.Command
	began   time.Time
	denials func() []string
	process *link.Process // nil if the link ended first
	fed     chan struct{} // closed once the command's own stdin has been sent
}

// Start starts a command that has passed Check. The lease must outlast Wait.
func Start(lease *sandboxes.Lease, command api.Command, options Options) (*Running, error) {
	r := &Running{lease: lease, command: command, began: time.Now(), denials: lease.WatchDenials(), fed: make(chan struct{})}
	input := command.StdinBase64
	if command.Stdin != "" {
		input = []byte(command.Stdin)
	}
	r.command.Stdin, r.command.StdinBase64, r.command.Shell = "", nil, "" // a background process would hold them for hours

	var err error
	r.process, err = lease.Agent.Start(link.Exec{
		Shell: []byte(command.Shell), Argv: command.Argv, Env: lease.Environment(command.Env, options.TTY != nil),
		Cwd:     policy.Absolute(lease.Plan.Workdir, command.Cwd),
		Timeout: policy.Seconds(command.TimeoutSeconds), CPU: policy.Seconds(command.CPUSeconds),
		Stdin: len(input) > 0 || options.KeepStdin, MergeStderr: command.MergeStderr, TTY: options.TTY,
	})
	// A link that ends now may have carried the command, so that is a result and not a refusal.
	if api.CodeOf(err) != "" {
		r.denials()
		return nil, err
	}
	if len(input) == 0 || !r.started() {
		close(r.fed)
		return r, nil
	}
	go func() { // ends with the command, which closes the pipe
		defer close(r.fed)
		_ = r.process.Input(context.Background(), input, !options.KeepStdin) // a command need not read its input
	}()
	return r, nil
}

func (r *Running) started() bool { return r.process != nil && r.process.Failure == "" }

// Cancel ends all that the command started.
func (r *Running) Cancel() {
	if r.started() {
		r.process.Cancel()
	}
}

// Control signals the command's process group, or resizes its terminal.
func (r *Running) Control(control link.Control) {
	if r.started() {
		r.process.Control(control)
	}
}

// Input writes to the command's standard input, and then closes that if asked.
func (r *Running) Input(ctx context.Context, input []byte, thenClose bool) error {
	select {
	case <-r.fed:
	case <-ctx.Done():
		return ctx.Err()
	}
	if !r.started() {
		return api.Errorf(api.CodeConflict, "the process did not start")
	}
	return r.lease.Explain(r.process.Input(ctx, input, thenClose))
}

// LimitsHit says which limits the sandbox has hit since the command started.
func (r *Running) LimitsHit(now link.Counters) []string {
	hit := []string{}
	if r.process != nil && now.OOMKills > r.process.Counters.OOMKills {
		hit = append(hit, api.LimitMemory)
	}
	if r.process != nil && now.PidsDenied > r.process.Counters.PidsDenied {
		hit = append(hit, api.LimitPids)
	}
	return hit
}

// Sink takes a command's output. The bytes are valid only during the call.
type Sink func(stream api.Stream, data []byte)

// Wait passes the output to sink until the command ends, and cancels it if ctx
// ends first. The Result counts the output, and holds none of it.
func (r *Running) Wait(ctx context.Context, sink Sink) api.Result {
	defer context.AfterFunc(ctx, r.Cancel)()
	result := api.Result{SandboxID: r.lease.ID, LimitsHit: []string{}}
	exit, err := link.Exit{}, link.ErrClosed
	if r.process != nil {
		exit, err = r.process.Wait(func(stream api.Stream, data []byte) {
			if stream == api.Stdout {
				result.StdoutBytes += int64(len(data))
			} else {
				result.StderrBytes += int64(len(data))
			}
			sink(stream, data)
		})
	}
	r.conclude(&result, exit, err)
	result.DeniedEgress, result.SandboxAlive = r.denials(), r.lease.Context().Err() == nil
	Record(r.lease, result)
	return result
}

// Judge says how a process ended that was started on the link itself, given what its Wait returned.
func Judge(lease *sandboxes.Lease, process *link.Process, exit link.Exit, err error) api.Result {
	result := api.Result{LimitsHit: []string{}}
	(&Running{lease: lease, process: process, began: time.Now()}).conclude(&result, exit, err)
	return result
}

// Record puts a command's end in the event log.
func Record(lease *sandboxes.Lease, result api.Result) {
	lease.Emit(api.EventCommandEnded, events.CommandEnded{
		Outcome: result.Outcome, ExitCode: result.ExitCode, Signal: result.Signal, Usage: result.Usage,
		StdoutBytes: result.StdoutBytes, StderrBytes: result.StderrBytes, LimitsHit: result.LimitsHit,
	})
}

func (r *Running) conclude(result *api.Result, exit link.Exit, err error) {
	if err == nil {
		r.judge(result, exit)
	} else {
		r.lost(result)
	}
}

func (r *Running) memoryLimit() string {
	limit := r.lease.Plan.Limits.MemoryBytes
	return fmt.Sprintf("the sandbox's memory limit is %s (%d bytes)", units.BytesSize(float64(limit)), limit)
}

func (r *Running) lost(result *api.Result) {
	result.Usage.WallSeconds = time.Since(r.began).Seconds()
	gone, _ := errors.AsType[*api.Error](r.lease.Explain(link.ErrClosed))
	result.Outcome, result.Message = api.OutcomeSandboxLost, "the sandbox "+sandboxes.Fate(gone.EndReason)
	if gone.EndReason == api.EndOOMKilled {
		result.Outcome, result.LimitsHit = api.OutcomeOOMKilled, []string{api.LimitMemory}
		result.Message += "; " + r.memoryLimit()
	}
}

func signalName(number int) *string {
	if name := unix.SignalName(syscall.Signal(number)); name != "" {
		return &name
	}
	return new(fmt.Sprintf("SIG%d", number))
}

func (r *Running) judge(result *api.Result, exit link.Exit) {
	result.Usage = api.Usage{WallSeconds: exit.Wall.Seconds(), CPUSeconds: exit.CPU.Seconds(), PeakMemoryBytes: exit.PeakBytes}
	result.LimitsHit = r.LimitsHit(exit.Counters)
	if exit.Signal != 0 {
		result.Signal = signalName(exit.Signal)
	}
	// A shell reports its child's SIGKILL as 137. Without the cgroup's counter, neither says anything.
	killedForMemory := exit.Counters.OOMKills > r.process.Counters.OOMKills && (exit.Signal == int(unix.SIGKILL) || exit.Code == 137)
	switch {
	case r.process.Failure != "":
		result.Outcome, result.Message = api.OutcomeStartFailed, r.process.Failure
	case exit.Stopped == api.OutcomeTimedOut:
		result.Outcome, result.Message = exit.Stopped, fmt.Sprintf("timed out after %v s", r.command.TimeoutSeconds)
	case exit.Stopped == api.OutcomeCPUExceeded:
		result.Outcome, result.Message = exit.Stopped, fmt.Sprintf("used up its %v s of CPU time", r.command.CPUSeconds)
	case exit.Stopped != "":
		result.Outcome, result.Message = api.OutcomeCancelled, "cancelled"
	case killedForMemory:
		result.Outcome, result.Message = api.OutcomeOOMKilled, "killed for lack of memory: "+r.memoryLimit()
	case exit.Signal != 0:
		result.Outcome, result.Message = api.OutcomeSignaled, "killed by "+*result.Signal
	default:
		result.Outcome = api.OutcomeExited
	}
	if r.process.Failure == "" && exit.Stopped == "" && exit.Signal == 0 {
		result.ExitCode = &exit.Code
	}
	destroy := func(reason api.EndReason, why string) {
		r.lease.End(reason)
		result.Message = strings.TrimPrefix(result.Message+"; the sandbox was destroyed, because "+why, "; ")
	}
	if exit.Survivors {
		destroy(api.EndFailed, "some of the command's processes would not die")
	} else if exit.Exhausted {
		destroy(api.EndOOMKilled, "its files leave no memory to run anything in")
	}
}

// Live asks for the output as it comes, uncapped.
type Live struct {
	// Begin is called once the command can no longer be refused.
	Begin func()
	Sink  Sink
}

// Run runs a command to its end. With a nil live, the Result holds the output, up to the cap.
func Run(ctx context.Context, sandbox *sandboxes.Sandbox, command api.Command, live *Live) (api.Result, error) {
	if err := Check(command); err != nil {
		return api.Result{}, err
	}
	lease, err := sandbox.Use()
	if err != nil {
		return api.Result{}, err
	}
	defer lease.Release()
	running, err := Start(lease, command, Options{})
	if err != nil {
		return api.Result{}, err
	}
	if live != nil {
		live.Begin()
		return running.Wait(ctx, live.Sink), nil
	}
	output := NewOutput(command)
	result := running.Wait(ctx, output.Sink)
	output.Fill(&result)
	return result, nil
}
