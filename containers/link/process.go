package link

import (
	"context"
	"encoding/json"
	"sync"
	"time"

	"github.com/sandboxd/sandboxd/api"
)

// Process is a command that the agent was asked to start.
type Process struct {
	Started
	client *Client
	op     *Operation
	tty    bool
	cpu    chan time.Duration // answers to AskCPU
	input  chan struct{}      // held by the one write that is under way

	mu       sync.Mutex
	deadline time.Time // by when the agent must report the end, on the link's clock; zero if never
}

// Start starts a command. The caller must call Wait, also after a Failure.
func (c *Client) Start(command Exec) (*Process, error) {
	request := Request{Op: OpExec, Exec: &command}
	encoded, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}
	room, size := c.room.Load(), int64(len(encoded))
	if size > room.requests.bytes {
		return nil, room.tooLarge(size)
	}
	// The agent has dropped the request by the time that it replies.
	arrived, err := c.await(context.Background(), need{&room.requests, size})
	if err != nil {
		return nil, err
	}
	defer arrived()
	leave := func() {}
	op, err := c.openEncoded(context.Background(), encoded, room.needOf(request), func() { leave = c.awaitTurn() })
	defer leave()
	if err != nil {
		return nil, err
	}
	p := &Process{client: c, op: op, tty: command.TTY != nil, cpu: make(chan time.Duration, 1), input: make(chan struct{}, 1)}
	if err := op.reply(c.patience(), &p.Started); err != nil {
		_ = op.Close()
		return nil, err
	}
	if p.Failure != "" {
		p.expectEnd(0)
	} else if command.Timeout > 0 {
		p.expectEnd(command.Timeout)
	}
	return p, nil
}

// maxStarts is how many commands an agent is asked to start at a time.
const maxStarts = 4

// awaitTurn keeps a crowd of commands waiting here, where no deadline runs. The agent starts one after
// another, and with little CPU it would miss the deadline of the last. Each turn ends by its own deadline.
func (c *Client) awaitTurn() (leave func()) {
	c.starts <- struct{}{}
	return func() { <-c.starts }
}

// Wait passes the command's output to sink until it ends. The bytes are valid
// only during the call. An agent that misses the timeout or ignores a cancel
// loses its link, so no limit rests on its good behaviour.
func (p *Process) Wait(sink func(api.Stream, []byte)) (Exit, error) {
	defer p.op.Close()
	for {
		kind, payload, err := p.op.Next()
		if err != nil {
			return Exit{}, p.op.explain(err)
		}
		received := time.Now()
		switch kind {
		case KindData:
			sink(api.Stdout, payload)
		case KindStderr:
			sink(api.Stderr, payload)
		case KindControl:
			var used time.Duration
			if err := p.op.decode(payload, &used); err != nil {
				return Exit{}, err
			}
			select {
			case p.cpu <- used:
			default:
			}
		case KindReply:
			var exit Exit
			err := p.op.decode(payload, &exit)
			return exit, err
		default:
			return Exit{}, p.op.broken("a frame of kind %d in a command's output", kind)
		}
		if p.overdue(time.Since(received)) {
			p.client.Break(ErrUnresponsive)
			return Exit{}, ErrClosed
		}
	}
}

func (p *Process) expectEnd(after time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	clock := p.client.Clock()
	if deadline := clock.Now().Add(after + p.client.patience()); p.deadline.IsZero() || deadline.Before(p.deadline) {
		p.deadline = deadline
		_ = p.op.SetReadDeadline(clock.onWall(deadline))
	}
}

// overdue excuses the time that a slow sink took, which is not the agent's fault.
func (p *Process) overdue(excused time.Duration) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.deadline.IsZero() {
		return false
	}
	p.deadline = p.deadline.Add(excused)
	clock := p.client.Clock()
	_ = p.op.SetReadDeadline(clock.onWall(p.deadline))
	return clock.Now().After(p.deadline)
}

// Cancel ends all that the command started. After its end, it does nothing.
func (p *Process) Cancel() {
	p.expectEnd(0)
	p.Control(Control{Cancel: true})
}

// Control signals the command or resizes its terminal. After its end, it does nothing.
func (p *Process) Control(control Control) {
	_ = p.op.SetWriteDeadline(time.Now().Add(p.client.patience()))
	_ = p.op.SendJSON(KindControl, control)
}

// CPUTime asks what all of the command's processes have used. It needs a Wait
// under way. An ended command never answers, so ctx must end with it.
func (p *Process) CPUTime(ctx context.Context) (time.Duration, error) {
	select {
	case <-p.cpu: // the answer to a question that was given up
	default:
	}
	p.Control(Control{AskCPU: true})
	select {
	case used := <-p.cpu:
		return used, nil
	case <-ctx.Done():
		return 0, ctx.Err()
	}
}
