package cells

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"syscall"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers/link"
	"github.com/sandboxd/sandboxd/daemon/internal/commands"
	"github.com/sandboxd/sandboxd/daemon/internal/fair"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
	"github.com/sandboxd/sandboxd/daemon/internal/sandboxes"
)

const (
	defaultTimeoutSeconds = 30
	defaultCPUSeconds     = 60
	// interruptPatience is how long a kernel has to obey an interrupt before it is killed.
	interruptPatience = 3 * time.Second
	// repeatPause is how long after an interrupt at a cell's very start the second one comes.
	repeatPause = time.Second
	// cpuTick is the grain of the kernel's count of CPU time.
	cpuTick = 10 * time.Millisecond
)

// stop is a reason to end a cell, and the cause of its context.
type stop struct {
	outcome api.Outcome
	message string
}

func (s stop) Error() string { return s.message }

// execution is one cell on its way through an interpreter.
type execution struct {
	lease   *sandboxes.Lease
	cell    api.Cell
	mode    policy.WarmPython
	setting Setting
	*transcript
	reserve fair.Reserve

	// python is the interpreter for the cell, and nil once it has ended.
	python *interpreter
	// replaced says that the interpreter that the execution was given had ended already.
	replaced bool
	// stopped says that a limit or the caller ended the cell.
	stopped bool
	// started is told of a new interpreter.
	started func(*interpreter)
}

func newExecution(lease *sandboxes.Lease, cell api.Cell, mode policy.WarmPython, shown *outputs, reserve fair.Reserve) *execution {
	cell.TimeoutSeconds = cmp.Or(cell.TimeoutSeconds, defaultTimeoutSeconds)
	cell.CPUSeconds = cmp.Or(cell.CPUSeconds, defaultCPUSeconds)
	cell.Content = strings.TrimPrefix(cell.Content, "\uFEFF") // as Python does for a file
	return &execution{lease: lease, cell: cell, mode: mode, reserve: reserve, transcript: newTranscript(cell, shown), started: func(*interpreter) {}}
}

// run runs the cell, in a new interpreter if need be. The Result holds no output.
func (e *execution) run(ctx context.Context) (api.Result, error) {
	began, denials := time.Now(), e.lease.WatchDenials()
	result, err := e.attempt(ctx)
	result.DeniedEgress = denials()
	if err != nil {
		return result, err
	}
	result.Usage.WallSeconds = time.Since(began).Seconds()
	result.StdoutBytes = e.stdout.written
	result.StderrBytes = e.stderr.written
	commands.Record(e.lease, result)
	return result, nil
}

func (e *execution) attempt(ctx context.Context) (api.Result, error) {
	if e.python != nil {
		result, err := e.execute(ctx)
		// It died while idle, or it is the pool's and found itself outdated. The cell has not run.
		missed := e.python == nil && !isClosed(e.begun) && !e.stopped && e.lease.Context().Err() == nil
		if err != nil || !missed {
			return result, err
		}
		e.replaced = true
	}
	py, said, err := launch{mode: e.mode, env: e.lease.Environment(nil, false), workdir: cmp.Or(e.setting.Dir, e.lease.Plan.Workdir)}.start(ctx, e.lease.Agent)
	if errors.Is(err, errNotReady) {
		e.hear(kindStderr, []byte(said))
		return e.notStarted(ctx, py), nil
	} else if err != nil {
		return api.Result{}, err
	}
	e.python = py
	e.started(py)
	return e.execute(ctx)
}

func (e *execution) notStarted(ctx context.Context, py *interpreter) api.Result {
	result := commands.Judge(e.lease, py.process, py.exit, py.err).Result
	switch {
	case result.Outcome == api.OutcomeCancelled && ctx.Err() == nil:
		result.Outcome, result.Message = api.OutcomeStartFailed, fmt.Sprintf("Python did not start within %v", startPatience)
	case result.Outcome == api.OutcomeExited:
		result.Outcome, result.Message = api.OutcomeStartFailed, fmt.Sprintf("Python exited with status %d as it started; stderr may say why", py.exit.Code)
		result.ExitCode = nil
	}
	return result
}

// execute gives the cell to the interpreter, and holds it to its limits.
func (e *execution) execute(caller context.Context) (api.Result, error) {
	py := e.python
	py.listen(e.hear, e.reserve)
	// Not the caller's context: half a request would leave the kernel waiting for the rest.
	ctx, end := context.WithCancelCause(context.WithoutCancel(caller))
	defer end(nil)
	sending, stopSending := context.WithCancel(context.WithoutCancel(caller))
	defer stopSending()
	defer context.AfterFunc(caller, func() { end(stop{api.OutcomeCancelled, "cancelled"}) })()
	defer e.lease.Agent.Clock().AfterFunc(policy.Seconds(e.cell.TimeoutSeconds), func() {
		end(stop{api.OutcomeTimedOut, fmt.Sprintf("timed out after %v s", e.cell.TimeoutSeconds)})
	})()
	// Most cells cannot use up their CPU time before their wall time, or end within a tick.
	if e.cell.CPUSeconds < e.cell.TimeoutSeconds*e.lease.Plan.Limits.CPUs {
		defer time.AfterFunc(cpuTick, func() { e.watchCPU(ctx, py, end) }).Stop()
	}
	refused, message := make(chan error, 1), e.request(py)
	go func() {
		if err := py.send(sending, message); err != nil {
			refused <- err
		}
	}()

	var reason stop
	select {
	case err := <-refused:
		py.listen(nil, nil)
		return api.Result{}, err
	case <-e.done:
	case <-py.ended:
	case <-ctx.Done():
		reason, e.stopped = errors.AsType[stop](context.Cause(ctx))
		if e.mode != policy.WarmKernel || !e.interrupt(py) {
			py.kill()
		}
	}
	py.listen(nil, nil)
	py.settings = nil
	return e.conclude(py, reason), nil
}

// request marks the cell's own variables with a NUL, which no setting has.
func (e *execution) request(py *interpreter) []byte {
	parts := append([]string{e.cell.Content}, py.settings...)
	for name, value := range e.setting.Env {
		parts = append(parts, "\x00"+name+"="+value)
	}
	return request(parts...)
}

func (e *execution) conclude(py *interpreter, reason stop) api.Result {
	ending := commands.Ending{Result: api.Result{Outcome: api.OutcomeExited, ExitCode: new(0), LimitsHit: []string{}, Usage: e.report.Usage}}
	if isClosed(py.ended) {
		e.python = nil
		ending = commands.Judge(e.lease, py.process, py.exit, py.err)
	} else if e.failure != "" {
		ending.ExitCode = new(1)
	}
	if reason.outcome != "" && ending.Outcome != api.OutcomeSandboxLost && ending.Outcome != api.OutcomeOOMKilled {
		ending.Outcome = reason.outcome
		ending.ExitCode = nil
		ending.Explain(reason.message)
	}
	return ending.Result
}

// interrupt says whether the kernel gave up the cell in time.
func (e *execution) interrupt(py *interpreter) bool {
	deadline, stop := e.lease.Agent.Clock().After(interruptPatience)
	defer stop()
	// Python can swallow a signal that lands while IPython prepares the cell. A cell that
	// is stopped so early has nothing to clean up, so a second one does it no harm.
	early := !isClosed(e.begun)
	var again <-chan time.Time
	// A kernel ignores the signal until it has begun.
	for begun := e.begun; ; {
		select {
		case <-begun:
			begun = nil
			py.process.Control(link.Control{Signal: int(syscall.SIGINT)})
			if early {
				again = time.After(repeatPause)
			}
		case <-again:
			py.process.Control(link.Control{Signal: int(syscall.SIGINT)})
		case <-e.done:
			return true
		case <-py.ended:
			return false
		case <-deadline:
			return false
		}
	}
}

// watchCPU counts from now, since an interpreter has a past.
func (e *execution) watchCPU(ctx context.Context, py *interpreter, end context.CancelCauseFunc) {
	before, err := py.process.CPUTime(ctx)
	for now := before; err == nil; now, err = py.process.CPUTime(ctx) {
		left := policy.Seconds(e.cell.CPUSeconds) - (now - before)
		if left <= 0 {
			end(stop{api.OutcomeCPUExceeded, fmt.Sprintf("used up its %v s of CPU time", e.cell.CPUSeconds)})
			return
		}
		// Look again when it could first have used up the rest.
		select {
		case <-time.After(max(time.Duration(float64(left)/max(e.lease.Plan.Limits.CPUs, 1)), 2*cpuTick)):
		case <-ctx.Done():
			return
		}
	}
}

func isClosed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}
