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
	op, err := c.openEncoded(context.Background(), encoded, room.needOf(request))
	if err != nil {
		return nil, err
	}
	p := &Process{client: c, op: op, cpu: make(chan time.Duration, 1), input: make(chan struct{}, 1)}
	if err := op.reply(Patience, &p.Started); err != nil {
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
	if deadline := clock.Now().Add(after + Patience); p.deadline.IsZero() || deadline.Before(p.deadline) {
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
	_ = p.op.SetWriteDeadline(time.Now().Add(Patience))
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

// Input writes to the command's standard input, for as long as the command
// takes to read it, and then closes that if asked. Writes take turns, so none
// pile up in the agent. One that has begun is finished even if ctx ends.
func (p *Process) Input(ctx context.Context, input []byte, thenClose bool) error {
	select {
	case p.input <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	written := make(chan error, 1)
	go func() { // ends with the command, or soon after
		defer func() { <-p.input }()
		written <- p.write(input, thenClose)
	}()
	select {
	case err := <-written:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (p *Process) write(input []byte, thenClose bool) error {
	ctx, giveUp := context.WithCancel(context.Background())
	defer giveUp()
	go func() {
		select {
		case <-ctx.Done():
		case <-p.op.Closed():
			// Not at once: the reply may be on its way. But a terminal that a background child holds never fails a write.
			defer time.AfterFunc(Patience, giveUp).Stop()
			<-ctx.Done()
		}
	}()
	// Each piece is answered before the next is sent, so a command that does not read leaves at most one in the agent.
	for most := p.client.room.Load().Input; ; {
		piece := input[:min(len(input), most)]
		input = input[len(piece):]
		err := p.writePiece(ctx, piece, thenClose && len(input) == 0)
		if err != nil && ctx.Err() != nil {
			return api.Errorf(api.CodeConflict, "the process has ended")
		}
		if err != nil || len(input) == 0 {
			return err
		}
	}
}

func (p *Process) writePiece(ctx context.Context, piece []byte, thenClose bool) error {
	request, err := json.Marshal(Request{Op: OpStdin, Number: p.Number, Close: thenClose})
	if err != nil {
		return err
	}
	// It shares the command's place among the operations, or a command could start and then get no input.
	op, err := p.client.start(ctx, request, func() {})
	if err != nil {
		return err
	}
	defer op.Close()
	if _, err := op.Write(piece); err != nil {
		return op.explain(err)
	}
	if err := op.CloseWrite(); err != nil {
		return op.explain(err)
	}
	return op.reply(0, nil)
}
