package link

import (
	"context"
	"encoding/json"
	"io"
	"time"

	"github.com/sandboxd/sandboxd/api"
)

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

// Feed is Input for all that body holds, which may be without end. If body fails, the input is left open.
func (p *Process) Feed(ctx context.Context, body io.Reader, thenClose bool) error {
	select {
	case p.input <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	return sendFrom(ctx, body, func(body io.Reader) error {
		defer func() { <-p.input }()
		c := p.client
		// A write to a terminal may never end, and would then keep the bypass for good.
		if !p.tty && c.transport.bypass != nil && c.bypassing.TryLock() {
			defer c.bypassing.Unlock()
			return c.uploadOnBypass(ctx, Request{Op: OpStdin, Number: p.Number, Close: thenClose}, body, 0, nil)
		}
		_, err := inPieces(body, 0, transferBytes, func(piece []byte) error { return p.write(piece, false) })
		if err != nil || !thenClose {
			return err
		}
		return p.write(nil, true)
	})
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
