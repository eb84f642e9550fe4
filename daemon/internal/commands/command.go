// Package commands runs programs in a sandbox, in the foreground or the
// background, and says truthfully how each ended.
package commands

import (
	"context"
	"io"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers/link"
	"github.com/sandboxd/sandboxd/daemon/internal/events"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
	"github.com/sandboxd/sandboxd/daemon/internal/sandboxes"
)

// Options are the ways to start a command that an api.Command cannot say.
type Options struct {
	// KeepStdin leaves standard input open, for Running.Input.
	KeepStdin bool
	TTY       *link.Size
}

// Running is a command that was asked to start. Its owner must call Wait.
type Running struct {
	lease *sandboxes.Lease
	// Nothing else is kept of the command, which a background process would hold for hours.
	timeoutSeconds, cpuSeconds float64
	began                      time.Time
	denials                    func() []string
	process                    *link.Process // nil if the link ended first
	fed                        chan struct{} // closed once the command's own stdin has been sent
}

// Start starts a command that has passed Check. The lease must outlast Wait.
func Start(lease *sandboxes.Lease, command api.Command, options Options) (*Running, error) {
	user, err := lease.User(lease.Context(), command.User)
	if err != nil {
		return nil, lease.Explain(err)
	}
	r := &Running{
		lease: lease, timeoutSeconds: command.TimeoutSeconds, cpuSeconds: command.CPUSeconds,
		began: time.Now(), denials: lease.WatchDenials(), fed: make(chan struct{}),
	}
	input := command.StdinBase64
	if command.Stdin != "" {
		input = []byte(command.Stdin)
	}

	r.process, err = lease.Agent.Start(link.Exec{
		Shell: []byte(command.Shell), Argv: command.Argv, Env: lease.EnvironmentOf(user, command.Env, options.TTY != nil), As: user,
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
	if err := r.awaitOwnInput(ctx); err != nil {
		return err
	}
	return r.lease.Explain(r.process.Input(ctx, input, thenClose))
}

// Feed is Input for all that body holds.
func (r *Running) Feed(ctx context.Context, body io.Reader, thenClose bool) error {
	if err := r.awaitOwnInput(ctx); err != nil {
		return err
	}
	return r.lease.ExplainTo(ctx, r.process.Feed(ctx, body, thenClose))
}

func (r *Running) awaitOwnInput(ctx context.Context) error {
	select {
	case <-r.fed:
	case <-ctx.Done():
		return ctx.Err()
	}
	if !r.started() {
		return api.Errorf(api.CodeConflict, "the process did not start")
	}
	return nil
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
	var stdoutBytes, stderrBytes int64
	var exit link.Exit
	err := link.ErrClosed
	if r.process != nil {
		exit, err = r.process.Wait(func(stream api.Stream, data []byte) {
			if stream == api.Stdout {
				stdoutBytes += int64(len(data))
			} else {
				stderrBytes += int64(len(data))
			}
			sink(stream, data)
		})
	}
	result := r.conclude(exit, err).Result
	result.StdoutBytes = stdoutBytes
	result.StderrBytes = stderrBytes
	result.DeniedEgress = r.denials()
	result.SandboxID = r.lease.ID
	result.SandboxAlive = r.lease.Context().Err() == nil
	Record(r.lease, result)
	return result
}

// Record puts a command's end in the event log.
func Record(lease *sandboxes.Lease, result api.Result) {
	lease.Emit(api.EventCommandEnded, events.CommandEnded{
		Outcome: result.Outcome, ExitCode: result.ExitCode, Signal: result.Signal, Usage: result.Usage,
		StdoutBytes: result.StdoutBytes, StderrBytes: result.StderrBytes, LimitsHit: result.LimitsHit,
	})
}

// Live asks for the output as it comes, uncapped.
type Live struct {
	// Begin is called once the command can no longer be refused.
	Begin func()
	Sink  Sink
}

// RunBytes is the most memory that Run takes, beside its stream on the link.
func RunBytes(command api.Command, live *Live) int64 {
	bytes := SendingBytes(command)
	if live == nil {
		bytes += 2 * int64(OutputLimit(command))
	}
	return bytes
}

// Run runs a command that has passed Check to its end. With a nil live, the Result holds the output, up to the cap.
func Run(ctx context.Context, lease *sandboxes.Lease, command api.Command, live *Live) (api.Result, error) {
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
