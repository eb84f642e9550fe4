package commands

import (
	"cmp"
	"context"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers/link"
	"github.com/sandboxd/sandboxd/daemon/internal/fair"
	"github.com/sandboxd/sandboxd/daemon/internal/sandboxes"
)

// tetherPatience is how long a tethered process waits for its caller to follow it.
const tetherPatience = 30 * time.Second

// Manner is how a transport has a process started, beyond what its spec can say.
type Manner struct {
	// NoStdin has it read /dev/null.
	NoStdin bool
	// Loose has a tethered process go on when its follower leaves.
	Loose bool
	// Note is kept with the process, and counted with it.
	Note any
}

// Process is a command that outlives the request that started it.
type Process struct {
	*Running
	Manner
	number  int
	tty     bool
	backlog *Backlog
	// memory counts the output until the process is forgotten, and while anybody still reads it.
	memory *fair.Account
	// unclaimed is set while a tethered process has no follower, and cancels it in time.
	unclaimed atomic.Pointer[time.Timer]
	killed    atomic.Bool

	ended         chan struct{}
	result        api.Result // set before ended is closed
	endedAt       time.Time  // likewise
	retainedBytes int        // likewise: what the ended process keeps in memory
}

// endedBytes is what an ended process takes beside its output.
const endedBytes = 4 << 10

func startProcess(sandbox *sandboxes.Sandbox, spec api.ProcessSpec, manner Manner, memory *fair.Account, onEnd func()) (*Process, error) {
	// Each stream is kept for the Result, and both together for followers.
	outputBytes := 3 * int64(OutputLimit(spec.Command))
	inputBytes := link.StreamBytes + int64(len(spec.Stdin)+len(spec.StdinBase64))
	var noteBytes int64
	if manner.Note != nil {
		noteBytes = fair.SizeOf(manner.Note)
	}
	if err := memory.Reserve(link.StreamBytes + outputBytes + inputBytes + noteBytes); err != nil {
		return nil, err
	}
	lease, err := sandbox.Use()
	if err != nil {
		return nil, err
	}
	// Input that comes with the command is all of it, as in the foreground.
	options := Options{KeepStdin: spec.TTY || !manner.NoStdin && spec.Stdin == "" && len(spec.StdinBase64) == 0}
	if spec.TTY {
		options.TTY = &link.Size{Rows: cmp.Or(spec.Rows, 24), Cols: cmp.Or(spec.Cols, 80)}
	}
	running, err := Start(lease, spec.Command, options)
	if err != nil {
		lease.Release()
		return nil, err
	}
	p := &Process{Running: running, Manner: manner, tty: spec.TTY, memory: memory, backlog: NewBacklog(OutputLimit(spec.Command)), ended: make(chan struct{})}
	if spec.Tether {
		p.backlog.Hold()
		p.unclaimed.Store(time.AfterFunc(tetherPatience, p.untether))
	}
	output := NewOutput(spec.Command)
	go func() { // ends with the command, at the latest when the sandbox does
		defer context.AfterFunc(lease.Context(), p.backlog.Release)()
		result := running.Wait(context.Background(), func(stream api.Stream, data []byte) {
			output.Sink(stream, data)
			p.backlog.Sink(stream, data)
		})
		p.retainedBytes = output.bytes() + p.backlog.bytes()
		memory.Overdraw(endedBytes + noteBytes + int64(p.retainedBytes) + fair.SizeOf(result))
		output.Fill(&result)
		if result.Outcome == api.OutcomeCancelled && p.killed.Load() {
			result.Outcome = api.OutcomeSignaled
			result.Message = "killed by SIGKILL"
		}
		lease.Release()
		p.result = result
		p.endedAt = time.Now()
		close(p.ended)
		p.backlog.Close()
		onEnd()
	}()
	if !running.started() {
		<-p.ended
	}
	return p, nil
}

// Abort cancels the process, whether or not anybody reads its output.
func (p *Process) Abort() {
	p.backlog.Release()
	p.Cancel()
}

func (p *Process) untether() {
	p.backlog.Release()
	if !p.Loose {
		p.Cancel()
	}
}

// Pid is the process's id in its sandbox, by the agent's word. It is 0 if it did not start.
func (p *Process) Pid() int {
	if !p.started() {
		return 0
	}
	return p.process.Pid
}

// Written is the offset that its next output will have.
func (p *Process) Written() int64 { return p.backlog.written() }

// Ended is closed when the process has its result.
func (p *Process) Ended() <-chan struct{} { return p.ended }

// Result returns nil while the process runs.
func (p *Process) Result() *api.Result {
	select {
	case <-p.ended:
		return &p.result
	default:
		return nil
	}
}

func (p *Process) describe(now link.Counters) api.Process {
	process := api.Process{
		ID: strconv.Itoa(p.number), State: api.ProcessRunning, TTY: p.tty, StartedAt: p.began.UTC(),
		LimitsHit: p.LimitsHit(now), Result: p.Result(),
	}
	if process.Result != nil {
		process.State = api.ProcessEnded
		process.LimitsHit = process.Result.LimitsHit
	}
	return process
}

// Signal sends a signal by name, with or without its SIG.
func (p *Process) Signal(name string) error {
	signal := unix.SignalNum("SIG" + strings.TrimPrefix(strings.ToUpper(name), "SIG"))
	switch {
	case signal == 0:
		return api.Errorf(api.CodeInvalidRequest, "signal: %q is not the name of a signal, such as SIGTERM", name)
	case p.Result() != nil:
		return api.Errorf(api.CodeConflict, "the process has ended")
	case signal == unix.SIGKILL:
		p.killed.Store(true)
		p.Abort()
	default:
		p.Control(link.Control{Signal: int(signal)})
	}
	return nil
}

// Read passes the output from offset on to visit, and with follow until the
// process ends. The first to follow a tethered process holds its tether.
func (p *Process) Read(ctx context.Context, offset int64, follow bool, visit func(Chunk) error) error {
	var tether *time.Timer
	if follow {
		tether = p.unclaimed.Swap(nil)
	}
	if tether == nil {
		return p.backlog.Read(ctx, offset, follow, visit)
	}
	tether.Stop()
	defer p.untether()
	p.backlog.Advance(offset)
	return p.backlog.Read(ctx, offset, true, func(chunk Chunk) error {
		defer p.backlog.Advance(chunk.Offset + int64(len(chunk.Data)))
		return visit(chunk)
	})
}

// Release ends the use of a process that Start, List or Find has returned.
func (p *Process) Release() { p.memory.Close() }
