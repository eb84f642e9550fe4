package fake

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
	"github.com/sandboxd/sandboxd/containers/link"
)

// Container is a [containers.Instance], with the agent that is in it.
type Container struct {
	Spec containers.Spec

	engine *Engine
	id     string
	client *link.Client
	// alive ends with the agent, and so with all that it runs.
	alive   context.Context
	die     context.CancelFunc
	exited  chan struct{}
	exit    func()
	disk    disk
	frozen  atomic.Bool
	stained atomic.Bool

	mu        sync.Mutex
	agent     *link.Session
	ending    containers.Ending
	lingers   bool
	files     map[string][]byte
	processes map[uint64]*Process
}

func newContainer(e *Engine, id string, spec containers.Spec) *Container {
	c := &Container{
		Spec: spec, engine: e, id: id, exited: make(chan struct{}), ending: containers.Ending{Reason: api.EndLost},
		processes: map[uint64]*Process{},
	}
	c.alive, c.die = context.WithCancel(context.Background())
	c.exit = sync.OnceFunc(func() { close(c.exited) })
	return c
}

func (c *Container) start() error {
	client, agent, err := link.Pipe(c.engine.Bypass, c.engine.Heartbeat)
	if err != nil {
		return err
	}
	c.client = client
	c.mu.Lock()
	c.agent = agent
	c.mu.Unlock()
	context.AfterFunc(c.alive, func() { _ = agent.Close() })
	go agent.ServeBypass(c.handle)
	go func() {
		agent.Serve(c.handle)
		c.die()
		c.mu.Lock()
		defer c.mu.Unlock()
		if !c.lingers {
			c.exit()
		}
	}()
	return nil
}

// ID is part of [containers.Instance].
func (c *Container) ID() string { return c.id }

// Link is part of [containers.Instance].
func (c *Container) Link() *link.Client { return c.client }

// Checks is part of [containers.Instance].
func (c *Container) Checks(want api.Policy) []api.Check {
	var checks containers.Checks
	checks.Same("fake_image", want.ImageID, c.Spec.ImageID)
	checks.Same("fake_limits", want.Limits, c.Spec.Limits)
	if c.engine.Kind == api.EngineKubernetes {
		checks.Same(containers.CheckCanary, "unreachable", "unreachable")
		checks.Same(containers.CheckNode, "unreachable", "unreachable")
	}
	return checks
}

// Usage is part of [containers.Instance].
func (c *Container) Usage(ctx context.Context) (link.Usage, error) { return c.client.Usage(ctx) }

// Exited is part of [containers.Instance].
func (c *Container) Exited() <-chan struct{} { return c.exited }

// Ending is part of [containers.Instance].
func (c *Container) Ending(context.Context) containers.Ending {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.ending
}

// Session is the agent's end of the link, for a test that acts as the agent. It is nil before the start.
func (c *Container) Session() *link.Session {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.agent
}

// Kill ends the container from outside.
func (c *Container) Kill(reason api.EndReason) { c.KillAs(containers.Ending{Reason: reason}) }

// KillAs is Kill with a detail.
func (c *Container) KillAs(ending containers.Ending) {
	c.mu.Lock()
	c.ending = ending
	c.mu.Unlock()
	c.die()
}

// Linger has the container's processes outlive its link, until it is removed.
func (c *Container) Linger() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lingers = true
}

func (c *Container) remove() {
	c.die()
	c.exit()
}

func (c *Container) handle(request link.Request, stream *link.Stream) {
	for c.Frozen() && c.alive.Err() == nil {
		time.Sleep(100 * time.Millisecond)
	}
	var reply any
	err := c.engine.step(c.alive, Agent(request.Op), c.Spec.SandboxID)
	if err != nil && api.CodeOf(err) == "" {
		c.die()
		return
	}
	if err == nil {
		reply, err = c.perform(request, stream)
	}
	if problem, refused := errors.AsType[*api.Error](err); refused {
		_ = stream.SendJSON(link.KindError, problem)
	} else if err == nil && reply != nil {
		_ = stream.SendJSON(link.KindReply, reply)
	}
}

// done is the reply of an operation that has nothing more to say.
type done struct{}

// perform returns the operation's last reply, or nil if none is due.
func (c *Container) perform(request link.Request, stream *link.Stream) (any, error) {
	switch request.Op {
	case link.OpSetup:
		return c.report(request), nil
	case link.OpScrub:
		return c.scrub(), nil
	case link.OpUsage:
		return link.Usage{SandboxUsage: api.SandboxUsage{MemoryBytes: 1 << 20}}, nil
	case link.OpExec:
		return c.exec(*request.Exec, stream)
	case link.OpStdin:
		return done{}, c.input(request, stream)
	case link.OpUser:
		return link.User{Name: request.User, Home: "/home/" + request.User, UID: 1000, GID: 1000}, nil
	case link.OpEgress, link.OpHold, link.OpRelease:
		return done{}, nil
	case link.OpDial:
		return nil, echo(request.Port, stream)
	}
	return c.onFiles(request, stream)
}

// EchoPort is the one port on which a container listens. It sends back what it is sent.
const EchoPort = 7

func echo(port uint16, stream *link.Stream) error {
	if port != EchoPort {
		return api.Errorf(api.CodeConflict, "nothing accepts connections on port %d", port)
	}
	if err := stream.SendJSON(link.KindReply, done{}); err != nil {
		return err
	}
	if _, err := link.Transfer(stream, stream); err != nil {
		return err
	}
	return stream.CloseWrite()
}
