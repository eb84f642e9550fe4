package e2b

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"math"
	"slices"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/commands"
	"github.com/sandboxd/sandboxd/daemon/internal/service"
)

type processConfig struct {
	Cmd  string            `json:"cmd"`
	Args []string          `json:"args,omitempty"`
	Envs map[string]string `json:"envs,omitempty"`
	Cwd  string            `json:"cwd,omitempty"`
}

// started is the note on a process that this protocol has started.
type started struct {
	Config processConfig
	Tag    string
	TTY    bool
}

type terminal struct {
	Size struct{ Cols, Rows int64 }
}

func (t *terminal) size() (rows, cols uint16, err error) {
	if t == nil || min(t.Size.Rows, t.Size.Cols) < 0 || max(t.Size.Rows, t.Size.Cols) > math.MaxUint16 {
		return 0, 0, invalid("pty.size: cols and rows must be from 0 to %d", math.MaxUint16)
	}
	return uint16(t.Size.Rows), uint16(t.Size.Cols), nil
}

type selector struct {
	Pid int
	Tag string
}

type processInput struct{ Stdin, Pty []byte }

// processRequest has the fields of every request about a process that exists.
type processRequest struct {
	Process selector
	Input   processInput
	Signal  any // a name or a number
	Pty     *terminal
}

// find returns the latest process that matches, which may have ended.
func (s selector) find(sandbox service.Sandbox) (service.Process, error) {
	processes, err := sandbox.AllProcesses()
	if err != nil {
		return service.Process{}, err
	}
	for _, process := range slices.Backward(processes) {
		note, ours := process.Note().(started)
		if ours && (s.Pid != 0 && process.Pid() == s.Pid || s.Tag != "" && note.Tag == s.Tag) {
			return process, nil
		}
	}
	return service.Process{}, api.Errorf(api.CodeNotFound, "the sandbox has no such process")
}

func (s selector) findRunning(sandbox service.Sandbox) (service.Process, error) {
	process, err := s.find(sandbox)
	if err == nil && process.Result() != nil {
		err = api.Errorf(api.CodeNotFound, "the process has ended")
	}
	return process, err
}

func onProcess(act func(context.Context, service.Process, processRequest) error) inside {
	return func(c *call, sandbox service.Sandbox) error {
		var request processRequest
		if err := c.decode(&request); err != nil {
			return err
		}
		process, err := request.Process.findRunning(sandbox)
		if err != nil {
			return err
		}
		return c.ok(object{}, act(c.Context(), process, request))
	}
}

func startProcess(c *call, sandbox service.Sandbox) error {
	var request struct {
		Process processConfig
		Pty     *terminal
		Tag     string
		Stdin   *bool
	}
	if err := c.decodeFrame(&request); err != nil {
		return err
	}
	spec, err := c.processSpec(request.Process, request.Pty)
	if err != nil {
		return err
	}
	process, err := sandbox.Launch(spec, commands.Manner{
		NoStdin: isFalse(request.Stdin), Loose: true, Note: started{request.Process, request.Tag, spec.TTY},
	})
	if err != nil {
		return err
	}
	if result := process.Result(); result != nil && result.Outcome == api.OutcomeStartFailed {
		return invalid("the command did not start: %s", result.Message)
	}
	// The process has the timeout, by a clock that a pause stops.
	return c.follow(c.Context(), process, 0)
}

func (c *call) processSpec(config processConfig, pty *terminal) (spec api.ProcessSpec, err error) {
	user, err := c.account()
	if err != nil {
		return spec, err
	}
	timeout, err := c.timeout()
	if err != nil {
		return spec, err
	}
	env := map[string]string{}
	if _, set := c.guest.known().Env["HOME"]; !set && user.name == api.UserRoot {
		env["HOME"] = user.home
	}
	maps.Copy(env, config.Envs)
	spec = api.ProcessSpec{Tether: true, TTY: pty != nil, Command: api.Command{
		Argv: append([]string{config.Cmd}, config.Args...), Env: env, Cwd: user.resolve(config.Cwd), User: user.name, TimeoutSeconds: timeout.Seconds(),
	}}
	if pty != nil {
		spec.Rows, spec.Cols, err = pty.size()
	}
	return spec, err
}

func connectProcess(c *call, sandbox service.Sandbox) error {
	var request processRequest
	if err := c.decodeFrame(&request); err != nil {
		return err
	}
	process, err := request.Process.find(sandbox)
	if err != nil {
		return err
	}
	ctx, cancel, err := c.streamContext()
	if err != nil {
		return err
	}
	defer cancel()
	return explainEnd(ctx, c.follow(ctx, process, process.Written()))
}

func processEvent(kind string, content any) object { return object{"event": object{kind: content}} }

// follow sends a process's output from offset on, and then its end.
func (c *call) follow(ctx context.Context, process service.Process, offset int64) error {
	events := &pulse{write: c.frame, beat: processEvent("keepalive", object{})}
	defer events.stop()
	// A failure shows in the next write or in the context, and only Output lets go of the tether.
	_ = events.send(processEvent("start", object{"pid": process.Pid()}))
	out := output{events: events, tty: process.Note().(started).TTY, next: offset, partial: map[api.Stream][]byte{}}
	result, err := process.Output(ctx, offset, true, out.send)
	if err == nil {
		err = out.finish()
	}
	if err != nil {
		return err
	}
	switch result.Outcome {
	case api.OutcomeTimedOut:
		return api.Errorf(codeTimedOut, "the command %s", result.Message)
	case api.OutcomeSandboxLost:
		return api.Errorf(api.CodeSandboxGone, "%s", result.Message)
	}
	events.stop()
	return cmp.Or(c.frame(processEvent("end", ending(result))), c.endFrames())
}

func ending(result *api.Result) object {
	end := object{"exitCode": -1, "status": result.Message}
	if result.ExitCode != nil {
		end["exitCode"] = *result.ExitCode
		end["exited"] = true
		end["status"] = cmp.Or(result.Message, exitStatus(*result.ExitCode))
	}
	if end["exitCode"] != 0 {
		end["error"] = end["status"]
	}
	return end
}

func listProcesses(c *call, sandbox service.Sandbox) error {
	if err := c.decode(new(struct{})); err != nil {
		return err
	}
	type entry struct {
		Pid    int           `json:"pid"`
		Config processConfig `json:"config"`
		Tag    string        `json:"tag,omitempty"`
	}
	processes, err := sandbox.AllProcesses()
	entries := []entry{}
	for _, process := range processes {
		if note, ours := process.Note().(started); ours && process.Result() == nil {
			entries = append(entries, entry{process.Pid(), note.Config, note.Tag})
		}
	}
	return c.ok(map[string][]entry{"processes": entries}, err)
}

func sendInput(ctx context.Context, process service.Process, request processRequest) error {
	return process.Input(ctx, api.Input{StdinBase64: append(request.Input.Stdin, request.Input.Pty...)})
}

func closeStdin(ctx context.Context, process service.Process, _ processRequest) error {
	return process.Input(ctx, api.Input{Close: true})
}

func sendSignal(_ context.Context, process service.Process, request processRequest) error {
	switch request.Signal {
	case "SIGNAL_SIGKILL", 9.0:
		return process.Signal("SIGKILL")
	case "SIGNAL_SIGTERM", 15.0:
		return process.Signal("SIGTERM")
	}
	return invalid("signal: must be SIGNAL_SIGKILL or SIGNAL_SIGTERM")
}

func resize(_ context.Context, process service.Process, request processRequest) error {
	rows, cols, err := request.Pty.size()
	if err == nil {
		process.Resize(rows, cols)
	}
	return err
}

func streamInput(c *call, sandbox service.Sandbox) error {
	var first struct{ Start processRequest }
	if err := c.readFrame(&first, c.Reserve); errors.Is(err, io.EOF) {
		return invalid("the body has no message")
	} else if err != nil {
		return err
	}
	process, err := first.Start.Process.findRunning(sandbox)
	for err == nil {
		err = c.passInput(process)
	}
	if !errors.Is(err, io.EOF) {
		return err
	}
	return cmp.Or(c.frame(object{}), c.endFrames())
}

// passInput passes on one frame, which counts only until then.
func (c *call) passInput(process service.Process) error {
	memory := c.Service.Account(c.owner)
	defer memory.Close()
	var event struct{ Data *processRequest }
	if err := c.readFrame(&event, memory.Reserve); err != nil || event.Data == nil {
		return err
	}
	return sendInput(c.Context(), process, *event.Data)
}
