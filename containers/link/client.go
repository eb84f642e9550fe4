package link

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/yamux"

	"github.com/sandboxd/sandboxd/api"
)

// stall is how long a transfer or a file operation may make no progress.
const stall = time.Minute

// ErrUnresponsive is the fault of an agent that missed a deadline.
var ErrUnresponsive = errors.New("the sandbox stopped answering")

// Client is the daemon's end of a link.
type Client struct {
	Session
	operations chan struct{}
	archives   chan struct{}
	starts     chan struct{} // see awaitTurn
	room       atomic.Pointer[room]
	// bypassing is held by the upload that has the bypass.
	bypassing sync.Mutex
	// opening keeps a hold from beginning while a stream is being opened.
	opening sync.RWMutex
}

// NewClient makes conn the daemon's end of a link, and closes conn if it cannot.
// Call Serve on it, or the streams that the agent opens are never closed.
func NewClient(conn io.ReadWriteCloser, terms Terms) (*Client, error) {
	under := &transport{conn: conn, ledger: newLedger()}
	agreed, err := greetAgent(conn, terms)
	if err == nil && agreed.Bypass && terms.Bypass != nil {
		under.bypass, err = terms.Bypass()
	}
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	c := &Client{
		Session:    Session{transport: under, maxFrame: maxAgentFrame, slow: terms.Slow},
		operations: make(chan struct{}, MaxOperations),
		archives:   make(chan struct{}, ArchiveWorkers),
		starts:     make(chan struct{}, maxStarts),
	}
	c.room.Store(newRoom(SizesFor(0)))
	// The failed read ends the link.
	under.input = newIntake(conn, under.ledger, terms.Heartbeat, c.blame)
	config := muxConfig(c.patience(), daemonWindow)
	config.StreamOpenTimeout = c.patience()
	c.mux, err = yamux.Client(under, config)
	if err != nil {
		_ = under.Close()
		return nil, err
	}
	c.keepBeating(terms.Heartbeat)
	return c, nil
}

// Operation is a stream that the daemon opened. Closing it frees its place.
type Operation struct {
	*Stream
	ctx     context.Context
	release func()
}

// open starts an operation, once the sandbox has room for it. It is abandoned when ctx ends.
func (c *Client) open(ctx context.Context, request Request) (*Operation, error) {
	request.As = userOf(ctx)
	encoded, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}
	return c.openEncoded(ctx, encoded, c.room.Load().needOf(request), func() {})
}

// openEncoded calls admitted once nothing can refuse the request, and before it is sent.
func (c *Client) openEncoded(ctx context.Context, request []byte, need need, admitted func()) (*Operation, error) {
	free, err := c.takePlace()
	if err != nil {
		return nil, err
	}
	giveBack, err := c.await(ctx, need)
	if err != nil {
		free()
		return nil, err
	}
	admitted()
	op, err := c.start(ctx, request, free)
	if err != nil {
		giveBack()
		return nil, err
	}
	// Not at our own Close: until the agent has closed too, it holds its buffers.
	op.onGone(giveBack)
	return op, nil
}

func (c *Client) takePlace() (free func(), err error) {
	select {
	case c.operations <- struct{}{}:
		return func() { <-c.operations }, nil
	default:
		return nil, api.Errorf(api.CodeQuotaExceeded,
			"the sandbox already has %d commands, transfers and connections under way; wait for one to end", MaxOperations)
	}
}

// start is open for an operation that has its place already, and calls free when it is done with that.
func (c *Client) start(ctx context.Context, request []byte, free func()) (*Operation, error) {
	stream, err := c.openUnheld(ctx, request)
	return c.operation(ctx, stream, err, free)
}

// operation takes the outcome of opening a stream.
func (c *Client) operation(ctx context.Context, stream *Stream, err error, free func()) (*Operation, error) {
	if err != nil {
		free()
		if isTimeout(err) && !errors.Is(err, ctx.Err()) {
			c.Break(ErrUnresponsive)
			return nil, ErrClosed
		}
		return nil, err
	}
	stop := context.AfterFunc(ctx, func() { _ = stream.Close() })
	return &Operation{Stream: stream, ctx: ctx, release: sync.OnceFunc(func() {
		stop()
		free()
	})}, nil
}

// Close abandons the operation if it has not ended.
func (o *Operation) Close() error {
	o.release()
	return o.Stream.Close()
}

// reply waits for the next reply. A zero patience waits as long as the context.
func (o *Operation) reply(patience time.Duration, value any) error {
	if patience > 0 {
		_ = o.SetReadDeadline(time.Now().Add(patience))
		defer func() { _ = o.SetReadDeadline(time.Time{}) }()
	}
	return o.explain(o.Receive(KindReply, value))
}

// explain names the cause of a failed read or write.
func (o *Operation) explain(err error) error {
	switch {
	case err == nil:
		return nil
	case o.ctx.Err() != nil:
		return o.ctx.Err()
	case isTimeout(err):
		o.violate(ErrUnresponsive)
		return ErrClosed
	}
	return err
}

func call[T any](ctx context.Context, c *Client, patience time.Duration, request Request) (T, error) {
	var value T
	op, err := c.open(ctx, request)
	if err != nil {
		return value, err
	}
	defer op.Close()
	err = op.reply(patience, &value)
	return value, err
}

// Usage returns what the sandbox uses now.
func (c *Client) Usage(ctx context.Context) (Usage, error) {
	return call[Usage](ctx, c, c.patience(), Request{Op: OpUsage})
}

// EnableEgress starts the agent's resolver and proxy. It can be repeated.
func (c *Client) EnableEgress(ctx context.Context) error {
	_, err := call[struct{}](ctx, c, c.patience(), Request{Op: OpEgress})
	return err
}

// Dial connects to a port on the sandbox's loopback. The connection ends with ctx.
func (c *Client) Dial(ctx context.Context, port uint16) (*Operation, error) {
	return c.begin(ctx, Request{Op: OpDial, Port: port}, nil)
}

// begin opens an operation and waits for its first reply.
func (c *Client) begin(ctx context.Context, request Request, value any) (*Operation, error) {
	op, err := c.open(ctx, request)
	if err != nil {
		return nil, err
	}
	if err := op.reply(stall, value); err != nil {
		_ = op.Close()
		return nil, err
	}
	return op, nil
}
