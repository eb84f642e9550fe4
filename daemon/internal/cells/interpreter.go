// Package cells runs Python: one cell in a sandbox of its own, or many in a
// sandbox's IPython kernel. It trusts nothing that the interpreter sends.
package cells

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers/link"
	"github.com/sandboxd/sandboxd/daemon/internal/commands"
	"github.com/sandboxd/sandboxd/daemon/internal/fair"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
	"github.com/sandboxd/sandboxd/daemon/internal/sandboxes"
)

var (
	//go:embed python/boot.py
	bootSource string
	//go:embed python/sandboxd_channel.py
	channelSource string
	//go:embed python/sandboxd_script.py
	scriptSource string
)

const (
	startPatience   = time.Minute
	statusNoIPython = 78 // as in sandboxd_shell.py
)

// errNotReady means that an interpreter has ended, or was ended, before it could take a cell.
var errNotReady = errors.New("the interpreter did not start")

// interpreter is a Python process that takes cells. It ends with its link.
type interpreter struct {
	process *link.Process
	mode    policy.WarmPython
	env     []string
	// settings go with the next cell. They make a pooled interpreter its sandbox's own.
	settings []string

	ended chan struct{} // closed once exit and err are set
	exit  link.Exit
	err   error

	mu             sync.Mutex // held while output is taken apart, and so during a call of the listener
	listener       listener
	stdout, stderr splitter
}

// launch is how to start an interpreter.
type launch struct {
	mode         policy.WarmPython
	env, imports []string
	workdir      string
}

// start returns an interpreter that is ready. With errNotReady it returns the
// ended one, and the last that it said on stderr.
func (l launch) start(ctx context.Context, agent *link.Client) (_ *interpreter, said string, err error) {
	modules, source := []string{"sandboxd_script", strconv.Itoa(len(scriptSource))}, scriptSource
	if l.mode == policy.WarmKernel {
		modules, source = kernelModules()
	}
	process, err := agent.Start(link.Exec{
		Argv: append([]string{"python3", "-c", bootSource, "sandboxd_channel", strconv.Itoa(len(channelSource))}, modules...),
		Env:  l.env, Cwd: l.workdir, Stdin: true,
	})
	if err != nil {
		return nil, "", err
	}
	ready, stderr, marker := make(chan struct{}), commands.NewCapture(2<<10, api.KeepTail), newMarker()
	setReady := sync.OnceFunc(func() { close(ready) })
	py := &interpreter{process: process, mode: l.mode, env: l.env, ended: make(chan struct{}), listener: func(k kind, data []byte) {
		switch k {
		case kindReady:
			setReady()
		case kindStderr:
			stderr.Add(data)
		}
	}}
	py.stdout = splitter{marker: marker, plain: kindStdout, emit: py.emit}
	py.stderr = splitter{marker: marker, plain: kindStderr, emit: py.emit}
	go py.read()

	ctx, cancel := agent.Clock().WithTimeout(ctx, startPatience)
	defer cancel()
	if process.Failure == "" {
		hello := request(append([]string{string(marker)}, l.imports...)...)
		if err = py.send(ctx, append([]byte(channelSource+source), hello...)); err != nil {
			py.kill()
			return nil, "", err
		}
	}
	select {
	case <-ready:
		py.listen(nil, nil)
		return py, "", nil
	case <-py.ended:
	case <-ctx.Done():
		py.kill()
	}
	said, _, _ = stderr.Kept()
	switch {
	case process.NotFound:
		return nil, "", api.Errorf(api.CodeInvalidRequest, "the sandbox has no python3 in its PATH; choose an image that has one")
	case l.mode == policy.WarmKernel && py.exit.Code == statusNoIPython:
		return nil, "", api.Errorf(api.CodeInvalidRequest, "the sandbox's python3 has no IPython, which a kernel needs; choose an image that has it, such as sandboxd/data")
	}
	return py, said, errNotReady
}

func (py *interpreter) read() {
	defer close(py.ended)
	py.exit, py.err = py.process.Wait(func(stream api.Stream, data []byte) {
		py.mu.Lock()
		defer py.mu.Unlock()
		if stream == api.Stdout {
			py.stdout.add(data)
		} else {
			py.stderr.add(data)
		}
	})
	py.mu.Lock()
	defer py.mu.Unlock()
	py.stdout.end()
	py.stderr.end()
}

// emit needs py.mu.
func (py *interpreter) emit(k kind, data []byte) {
	if py.listener != nil {
		py.listener(k, data)
	}
}

// listen sends all further messages to l, which must not block, and has reserve
// pay for those that are large. With nil for both they are dropped, and cost nothing.
func (py *interpreter) listen(l listener, reserve fair.Reserve) {
	py.mu.Lock()
	defer py.mu.Unlock()
	py.listener = l
	py.stdout.payWith(reserve)
	py.stderr.payWith(reserve)
}

// Detach is for [sandboxes.Attachment]. An interpreter ends with its link.
func (py *interpreter) Detach() {}

// send fails only if the link has no room, in which case nothing was sent.
// Any other failure shows as the interpreter's end, or as a deadline.
func (py *interpreter) send(ctx context.Context, data []byte) error {
	if err := py.process.Input(ctx, data, false); api.CodeOf(err) == api.CodeQuotaExceeded {
		return err
	}
	return nil
}

// kill ends the interpreter and all that it started. The link bounds the wait.
func (py *interpreter) kill() {
	py.process.Cancel()
	<-py.ended
}

// Warm is the pool's [sandboxes.WarmUp].
func Warm(ctx context.Context, agent *link.Client, python policy.Python, workdir string, env []string) (sandboxes.Attachment, error) {
	py, said, err := launch{mode: python.Warm, env: env, imports: python.Imports, workdir: workdir}.start(ctx, agent)
	switch {
	case err == nil:
		return py, nil
	case !errors.Is(err, errNotReady):
		return nil, err
	case py.exit.Stopped != "":
		return nil, fmt.Errorf("%w within %v", err, startPatience)
	}
	// No caller's code has run, so this is the operator's own output.
	lines := strings.Split(strings.TrimSpace(said), "\n")
	return nil, fmt.Errorf("%w (status %d, signal %d): %s%s", err, py.exit.Code, py.exit.Signal, py.process.Failure, lines[len(lines)-1])
}

// takeWarm returns the interpreter that the pool started, if it can be made what a new one would be.
func takeWarm(lease *sandboxes.Lease, mode policy.WarmPython) *interpreter {
	py, found := sandboxes.Take[*interpreter](lease.Sandbox)
	if !found {
		return nil
	}
	late, fits := lateVariables(py.env, lease.Environment(nil, false))
	if !fits || py.mode != mode {
		py.kill()
		return nil
	}
	py.settings = append([]string{lease.Plan.Workdir}, late...)
	return py
}

// lateVariables returns what turns the environment had into want, and whether
// that can be done to a running interpreter. Only the proxy settings can: any
// other variable may have been read by the loader, by Python or by an import.
func lateVariables(had, want []string) (late []string, fits bool) {
	for _, variable := range want {
		if slices.Contains(had, variable) {
			continue
		}
		name, _, _ := strings.Cut(variable, "=")
		if !slices.Contains([]string{"http_proxy", "https_proxy", "no_proxy"}, strings.ToLower(name)) {
			return nil, false
		}
		late = append(late, variable)
	}
	return late, true
}
