package link

import (
	"cmp"
	"context"
	"errors"
	"io"
	"time"
)

var errAnswered = errors.New("the agent answered before the upload's end")

// sending is an operation whose data is on its way in. The agent may answer before the end of it.
type sending struct {
	*Operation
	// patience is how long each step may take. Zero sets no limit.
	patience time.Duration
	replied  chan error
}

func (o *Operation) beginSending(patience time.Duration, reply any) sending {
	s := sending{o, patience, make(chan error, 1)}
	go func() { s.replied <- o.Receive(KindReply, reply) }()
	return s
}

func (s sending) extend(set func(time.Time) error) {
	if s.patience > 0 {
		_ = set(time.Now().Add(s.patience))
	}
}

// data sends body, and returns errAnswered if the agent wants no more of it.
func (s sending) data(ctx context.Context, body io.Reader) error {
	_, err := inPieces(body, HeaderBytes, transferBytes, func(frame []byte) error {
		if err := s.send(KindData, frame); err != nil {
			return err
		} else if len(s.replied) > 0 {
			return errAnswered
		}
		return ctx.Err()
	})
	return cmp.Or(err, ctx.Err())
}

// end follows the data with KindEnd or KindCut.
func (s sending) end(kind Kind) error { return s.send(kind, make([]byte, HeaderBytes)) }

func (s sending) send(kind Kind, frame []byte) error {
	s.extend(s.SetWriteDeadline)
	return s.explain(s.SendInPlace(kind, frame))
}

func (s sending) answer() error {
	s.extend(s.SetReadDeadline)
	return s.explain(<-s.replied)
}

func (c *Client) upload(ctx context.Context, request Request, body io.Reader, reply any) error {
	op, err := c.open(ctx, request)
	if err != nil {
		return err
	}
	return op.upload(body, stall, reply)
}

// upload sends body as the operation's data, and closes the operation. If body
// fails, the agent sees no end frame and so commits nothing.
func (o *Operation) upload(body io.Reader, patience time.Duration, reply any) error {
	defer o.Close()
	s := o.beginSending(patience, reply)
	err := s.data(o.ctx, body)
	if err == nil {
		err = s.end(KindEnd)
	}
	if err != nil && !errors.Is(err, errAnswered) {
		_ = o.Close()
		<-s.replied
		return err
	}
	return s.answer()
}
