package link

import (
	"cmp"
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/sandboxd/sandboxd/api"
)

// The bypass is a second byte stream, with the same frames and no multiplexer.
// yamux hands every byte from one goroutine to another through a buffer of its
// own, and the agent pays for that out of the sandbox's CPU limit.
//
// It carries one upload after another. Each is a request, data and then KindEnd
// or KindCut, and gets exactly one answer. Nothing can be abandoned halfway, so
// whatever could leave the two sides out of step ends the link.

// put uploads a file, on the bypass if there is one and it is free.
func (c *Client) put(ctx context.Context, request Request, body io.Reader) (api.Entry, error) {
	var entry api.Entry
	if c.transport.bypass == nil || !c.bypassing.TryLock() {
		err := c.upload(ctx, request, body, &entry)
		return entry, err
	}
	request.As = userOf(ctx)
	err := sendFrom(ctx, body, func(body io.Reader) error {
		defer c.bypassing.Unlock()
		free, err := c.takePlace()
		if err != nil {
			return err
		}
		defer free()
		return c.uploadOnBypass(ctx, request, body, stall, &entry)
	})
	if err != nil {
		return api.Entry{}, err
	}
	return entry, nil
}

// sendFrom returns when send does, or when ctx ends. send may outlast it, to keep both sides in step, but then gets no more of body.
func sendFrom(ctx context.Context, body io.Reader, send func(io.Reader) error) error {
	lent, done := &lentReader{reader: body}, make(chan error, 1)
	defer lent.takeBack()
	go func() { done <- send(lent) }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// lentReader is a reader that is not touched once it has been taken back.
type lentReader struct {
	mu     sync.Mutex
	reader io.Reader
}

func (l *lentReader) Read(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.reader == nil {
		return 0, context.Canceled
	}
	return l.reader.Read(p)
}

func (l *lentReader) takeBack() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.reader = nil
}

// uploadOnBypass needs c.bypassing. A zero patience sets no limit on the data.
func (c *Client) uploadOnBypass(ctx context.Context, request Request, body io.Reader, patience time.Duration, reply any) error {
	op := &Operation{Stream: newStream(c.holdable(c.transport.bypass), c.maxFrame, c.Break), ctx: context.WithoutCancel(ctx)}
	_ = op.SetReadDeadline(time.Time{})
	_ = op.SetWriteDeadline(time.Now().Add(stall))
	if err := op.explain(op.SendJSON(KindRequest, request)); err != nil {
		_ = c.Close()
		return err
	}
	_ = op.SetWriteDeadline(time.Time{})
	s := op.beginSending(patience, reply)
	last, cause := KindEnd, s.data(ctx, body)
	if cause != nil {
		last = KindCut
	}
	// A write that failed has ended the link or the bypass, so this one fails too.
	endErr := s.end(last)
	if endErr != nil {
		_ = c.Close()
	}
	answer := s.answer()
	if _, refused := errors.AsType[*api.Error](answer); answer != nil && !refused {
		_ = c.Close()
	}
	if cause != nil && !errors.Is(cause, errAnswered) {
		return cause
	}
	return cmp.Or(endErr, answer)
}

// ServeBypass calls handle for each upload on the bypass in turn, and returns
// when the link ends, or at once if it has no bypass. handle must answer once,
// and need not read all of the data.
func (s *Session) ServeBypass(handle func(Request, *Stream)) {
	if s.transport.bypass == nil {
		return
	}
	defer s.Close()
	for {
		stream := newStream(s.transport.bypass, s.maxFrame, s.Break)
		var request Request
		if stream.Receive(KindRequest, &request) != nil {
			return
		}
		handle(request, stream)
		if _, _ = Transfer(io.Discard, stream); stream.end == nil {
			return
		}
	}
}
