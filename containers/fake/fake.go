// Package fake is an engine for tests. Its containers are goroutines at the far
// end of a real link over a pipe, and a test can fail or stall any call. It
// confines nothing, so it proves nothing about isolation.
package fake

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
	"github.com/sandboxd/sandboxd/containers/link"
)

// Call names a step at which a test can step in.
type Call string

// The engine's steps. [Agent] names those of an agent.
const (
	Health      Call = "health"
	FindImage   Call = "find image"
	Pull        Call = "pull"
	RemoveImage Call = "remove image"
	Create      Call = "create" // before the container exists
	Start       Call = "start"  // once it does
	Remove      Call = "remove"
	List        Call = "list"
)

// Agent is the step before an agent acts on an operation. An [*api.Error] is
// sent as the answer, and any other error kills the container.
func Agent(op link.Op) Call { return Call("agent " + op) }

// Hook runs before each step, and may wait. Its error fails the step. subject is a sandbox's id, or an image's name.
type Hook func(ctx context.Context, call Call, subject string) error

// ErrDown is the error of an engine that cannot be reached.
var ErrDown = api.Errorf(api.CodeEngineUnavailable, "the fake engine cannot be reached")

// Refusal returns the error of an engine that answers no.
func Refusal(reason string) error {
	return fmt.Errorf("%w: %w", containers.ErrRefused, api.Errorf(api.CodeEngineUnavailable, "the fake engine refused: %s", reason))
}

// Engine is a [containers.Engine]. Set its fields before it is used.
type Engine struct {
	// Kind and Lacks are for its description. The default is Docker, which lacks nothing.
	Kind  api.Engine
	Lacks []string
	// Bypass gives each link one.
	Bypass bool
	// Heartbeat is that of each link, or zero for none.
	Heartbeat time.Duration
	// Programs are what commands can run.
	Programs map[string]Program
	// Tamper, if set, may change what an agent reports.
	Tamper func(*link.Report)

	mu         sync.Mutex
	hook       Hook
	calls      map[Call]int
	images     imageStore
	containers map[string]*Container // by the sandbox's id
	made       int
	storage
}

// New returns an engine that has the stock images, and no container.
func New() *Engine {
	e := &Engine{Programs: stockPrograms(), calls: map[Call]int{}, images: newImageStore(), containers: map[string]*Container{}}
	for _, name := range []string{"sandboxd/base", "sandboxd/data"} {
		e.Tag(name, containers.Image{ID: "sha256:" + name})
	}
	return e
}

// Use replaces the hook. Nil lets every step through.
func (e *Engine) Use(hook Hook) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.hook = hook
}

// Fail has one kind of step fail, until the next Use.
func (e *Engine) Fail(failing Call, err error) {
	e.Use(func(_ context.Context, call Call, _ string) error {
		if call == failing {
			return err
		}
		return nil
	})
}

// Stall has one kind of step wait, until resume is called.
func (e *Engine) Stall(stalled Call) (resume func()) {
	resumed := make(chan struct{})
	e.Use(func(ctx context.Context, call Call, _ string) error {
		if call != stalled {
			return nil
		}
		select {
		case <-resumed:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	})
	return sync.OnceFunc(func() { close(resumed) })
}

// Calls counts how often a step has been reached.
func (e *Engine) Calls(call Call) int {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.calls[call]
}

func (e *Engine) step(ctx context.Context, call Call, subject string) error {
	e.mu.Lock()
	e.calls[call]++
	hook := e.hook
	e.mu.Unlock()
	if err := ctx.Err(); err != nil || hook == nil {
		return err
	}
	return hook(ctx, call, subject)
}

// Containers returns every container that exists, running or not. Only a removal makes one go.
func (e *Engine) Containers() []*Container {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.Collect(maps.Values(e.containers))
}

// Container returns a sandbox's container, or nil.
func (e *Engine) Container(sandboxID string) *Container {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.containers[sandboxID]
}

// Leave makes a container that never starts, as a daemon that was killed would have.
func (e *Engine) Leave(sandboxID string) { e.create(containers.Spec{SandboxID: sandboxID}) }

func (e *Engine) create(spec containers.Spec) *Container {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.made++
	c := newContainer(e, fmt.Sprintf("fake-%d", e.made), spec)
	c.files = e.images.filesOf(spec.ImageID)
	maps.DeleteFunc(c.files, func(name string, _ []byte) bool { return inMemory(spec, name) })
	e.containers[spec.SandboxID] = c
	return c
}

// Describe is part of [containers.Engine].
func (e *Engine) Describe() containers.Description {
	return containers.Description{Kind: cmp.Or(e.Kind, api.EngineDocker), Lacks: e.Lacks, Name: "The fake engine", ListCommand: "fake list", PullCommand: "fake pull", Width: 4}
}

// Health is part of [containers.Engine].
func (e *Engine) Health(ctx context.Context) containers.Health {
	var findings containers.Findings
	if err := e.step(ctx, Health, ""); err != nil {
		findings.Fail("fake", containers.Reason(err), "remove the hook")
		return containers.Health{Checks: findings}
	}
	findings.Pass("fake", "it answers")
	quota, _ := e.DiskQuota(ctx)
	return containers.Health{Reachable: true, Host: api.Host{CPUs: 1, DiskQuota: quota}, Checks: findings}
}

// PrivatePaths is part of [containers.Engine].
func (e *Engine) PrivatePaths() []string { return nil }

// Start is part of [containers.Engine].
func (e *Engine) Start(ctx context.Context, spec containers.Spec) (containers.Instance, error) {
	if err := e.step(ctx, Create, spec.SandboxID); err != nil {
		return nil, err
	}
	c := e.create(spec)
	if err := e.step(ctx, Start, spec.SandboxID); err != nil {
		return nil, err
	}
	if err := c.start(); err != nil {
		return nil, err
	}
	return c, nil
}

// Remove is part of [containers.Engine].
func (e *Engine) Remove(ctx context.Context, sandboxID string) error {
	if err := e.step(ctx, Remove, sandboxID); err != nil {
		return err
	}
	if c := e.Container(sandboxID); c != nil {
		c.remove()
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	delete(e.containers, sandboxID)
	return nil
}

// List is part of [containers.Engine].
func (e *Engine) List(ctx context.Context) (listed []containers.Listed, err error) {
	if err := e.step(ctx, List, ""); err != nil {
		return nil, err
	}
	for _, c := range e.Containers() {
		listed = append(listed, containers.Listed{ContainerID: c.id, SandboxID: c.Spec.SandboxID})
	}
	return listed, nil
}

// RemoveListed is part of [containers.Engine].
func (e *Engine) RemoveListed(ctx context.Context, listed containers.Listed) error {
	return e.Remove(ctx, listed.SandboxID)
}
