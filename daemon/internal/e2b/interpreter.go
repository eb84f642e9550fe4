package e2b

import (
	"cmp"
	"crypto/rand"
	"maps"
	"slices"
	"strings"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers/link"
	"github.com/sandboxd/sandboxd/daemon/internal/cells"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
	"github.com/sandboxd/sandboxd/daemon/internal/service"
)

// A context is one of the sandbox's kernels, and has its name.

const (
	python = "python"
	// maxContexts leaves a place for the default kernel.
	maxContexts = 31
	// cellOutputBytes is what a cell may print to each stream.
	cellOutputBytes = 1 << 20
)

type codeContext struct {
	ID       string `json:"id"`
	Language string `json:"language"`
	Cwd      string `json:"cwd"`
}

// refusal has the status 404, since with most others the earlier SDKs drop the message.
func refusal(format string, args ...any) error { return api.Errorf(api.CodeNotFound, format, args...) }

func checkLanguage(language string) error {
	if language != "" && !strings.EqualFold(language, python) {
		return refusal("language: only python is supported; run %.32q with commands.run, or with ! or %%%%bash in a cell", language)
	}
	return nil
}

// contextDir is empty for the default context, which starts where its sandbox does.
func (g *guest) contextDir(id string) (string, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	dir, found := g.contexts[id]
	if !found && id != api.DefaultKernel {
		return "", api.Errorf(api.CodeNotFound, "the sandbox has no context %.64q", id)
	}
	return dir, nil
}

// cell has no limit on its time: the SDKs hang up at their timeout, which interrupts it.
func cell(context, code string) api.Cell {
	return api.Cell{Kernel: context, Content: code, TimeoutSeconds: maxSeconds / 1000, CPUSeconds: maxSeconds, MaxOutputBytes: cellOutputBytes}
}

func execute(c *call, sandbox service.Sandbox) error {
	var request struct {
		Code, Language string
		ContextID      string            `json:"context_id"`
		EnvVars        map[string]string `json:"env_vars"`
	}
	if err := c.decode(&request); err != nil {
		return err
	}
	id := cmp.Or(request.ContextID, api.DefaultKernel)
	dir, err := c.guest.contextDir(id)
	if err := cmp.Or(checkLanguage(request.Language), err); err != nil {
		return err
	}
	alive := object{"type": "keepalive"}
	lines := &pulse{beat: alive, write: func(line any) error {
		if !c.Begun() {
			c.BeginStream(api.NDJSON)
		}
		return c.Line(line)
	}}
	defer lines.stop()
	lines.start() // the cell may wait for others
	shown := execution{lines: lines}
	result, err := sandbox.CellIn(c.Context(), cell(id, request.Code), cells.Setting{Dir: dir, Env: request.EnvVars}, &cells.Live{
		Begin: func() { _ = lines.send(alive) }, // the SDKs time a cell from its reply's start
		Show:  shown.show,
	})
	if err != nil {
		return err
	}
	if result.Outcome == api.OutcomeStartFailed {
		return notStarted(result)
	}
	return shown.finish(result)
}

func notStarted(result api.KernelResult) error {
	return refusal("the interpreter did not start; it needs its directory, and a template whose image has IPython, such as sandboxd/data: %s",
		*cmp.Or(result.Error, new("")))
}

func createContext(c *call, sandbox service.Sandbox) (err error) {
	var request struct{ Language, Cwd string }
	if err := c.decode(&request); err != nil {
		return err
	}
	made := codeContext{strings.ToLower(rand.Text()), python, account{home: link.GuestHome}.resolve(request.Cwd)}
	if err := cmp.Or(checkLanguage(request.Language), policy.CheckPath("cwd", made.Cwd)); err != nil {
		return err
	}
	if err := c.guest.addContext(made); err != nil {
		return err
	}
	defer func() {
		if err != nil {
			_ = c.guest.endContext(sandbox, made.ID)
		}
	}()
	// An empty cell starts the kernel, and takes no number.
	result, err := sandbox.CellIn(c.Context(), cell(made.ID, ""), cells.Setting{Dir: made.Cwd}, nil)
	if err == nil && result.Error != nil {
		err = notStarted(result)
	}
	return c.ok(made, err)
}

func (g *guest) addContext(made codeContext) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.contexts) == maxContexts {
		return api.Errorf(api.CodeQuotaExceeded, "the sandbox already has %d contexts; remove one", maxContexts)
	}
	g.contexts[made.ID] = made.Cwd
	return nil
}

func (g *guest) endContext(sandbox service.Sandbox, id string) error {
	g.change(func() { delete(g.contexts, id) })
	err := sandbox.DeleteKernel(id)
	if api.CodeOf(err) == api.CodeNotFound {
		return nil // it has run no cell
	}
	return err
}

func listContexts(c *call, _ service.Sandbox) error {
	contexts := []codeContext{{api.DefaultKernel, python, link.GuestHome}}
	c.guest.change(func() {
		for _, id := range slices.Sorted(maps.Keys(c.guest.contexts)) {
			contexts = append(contexts, codeContext{id, python, c.guest.contexts[id]})
		}
	})
	return c.ok(contexts, nil)
}

func restartContext(c *call, sandbox service.Sandbox) error {
	id := c.request.PathValue("context")
	if _, err := c.guest.contextDir(id); err != nil {
		return err
	}
	return c.done(sandbox.RestartKernel(id))
}

func removeContext(c *call, sandbox service.Sandbox) error {
	id := c.request.PathValue("context")
	if _, err := c.guest.contextDir(id); err != nil {
		return err
	}
	return c.done(c.guest.endContext(sandbox, id))
}
