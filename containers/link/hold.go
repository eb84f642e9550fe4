package link

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"sync"
	"time"
)

// A link is held while its sandbox is paused or being saved. The daemon then sends nothing, since
// a frozen agent reads nothing, and no deadline comes nearer. Only the holder's own operations pass.

// Clock is the sandbox's time, as this end sees it.
func (s *Session) Clock() *Clock { return &s.clock }

// Hold returns once the agent has stopped its clock too, and with stopProcesses has stopped every other process.
// It can be repeated. Holders must take turns, and call Release whatever it returns.
func (c *Client) Hold(stopProcesses bool) error {
	c.opening.Lock()
	c.clock.Stop()
	c.opening.Unlock()
	return c.holdersCall(Request{Op: OpHold, StopProcesses: stopProcesses})
}

// Release lets all go on. An agent that is still frozen misses its deadline, and loses the link.
func (c *Client) Release() error {
	defer c.clock.Start()
	return c.holdersCall(Request{Op: OpRelease})
}

func (c *Client) holdersCall(request Request) error {
	op, err := c.holdersOperation(context.Background(), request)
	if err != nil {
		return err
	}
	defer op.Close()
	return op.reply(c.patience(), nil)
}

// holdersOperation takes no place and no room, since the operations that have those stand still.
func (c *Client) holdersOperation(ctx context.Context, request Request) (*Operation, error) {
	encoded, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}
	stream, err := c.openStream(encoded, true)
	return c.operation(ctx, stream, err, func() {})
}

// openUnheld opens a stream once the link is not held.
func (c *Client) openUnheld(ctx context.Context, request []byte) (*Stream, error) {
	for {
		c.opening.RLock()
		_, started := c.clock.state()
		if started == nil {
			defer c.opening.RUnlock()
			return c.openStream(request, false)
		}
		c.opening.RUnlock()
		select {
		case <-started:
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-c.Done():
			return nil, ErrClosed
		}
	}
}

// holdable is a connection whose writes wait while its link is held, and whose deadlines go by the link's clock.
type holdable struct {
	net.Conn
	session     *Session
	read, write deadline
	closed      chan struct{}
	closing     sync.Once
}

func (s *Session) holdable(conn net.Conn) *holdable {
	return &holdable{
		Conn: conn, session: s, closed: make(chan struct{}),
		read: deadline{clock: &s.clock, apply: conn.SetReadDeadline}, write: deadline{clock: &s.clock, apply: conn.SetWriteDeadline},
	}
}

func (h *holdable) SetReadDeadline(at time.Time) error  { return h.read.set(at) }
func (h *holdable) SetWriteDeadline(at time.Time) error { return h.write.set(at) }
func (h *holdable) SetDeadline(at time.Time) error {
	return errors.Join(h.read.set(at), h.write.set(at))
}

func (h *holdable) Read(p []byte) (int, error) {
	for {
		n, err := h.Conn.Read(p)
		if n > 0 || !h.read.excuses(err) {
			return n, err
		}
	}
}

func (h *holdable) Write(p []byte) (written int, err error) {
	for {
		if _, started := h.session.clock.state(); started != nil {
			select {
			case <-started:
				continue
			case <-h.closed:
			case <-h.session.Done():
			}
			return written, ErrClosed
		}
		n, err := h.Conn.Write(p[written:])
		written += n
		if !h.write.excuses(err) {
			return written, err
		}
	}
}

func (h *holdable) Close() error {
	h.closing.Do(func() { close(h.closed) })
	return h.Conn.Close()
}

// Shrink passes on the multiplexer's call that frees a stream's buffer.
func (h *holdable) Shrink() {
	if stream, ok := h.Conn.(interface{ Shrink() }); ok {
		stream.Shrink()
	}
}

// deadline is that of one direction of a connection.
type deadline struct {
	clock *Clock
	apply func(time.Time) error

	mu sync.Mutex
	// onWall is what the connection has been given, and due the same by the clock. Both are zero for none.
	onWall, due time.Time
}

func (d *deadline) set(at time.Time) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.onWall, d.due = at, at
	if !at.IsZero() {
		behind, _ := d.clock.state()
		d.due = at.Add(-behind)
	}
	return d.apply(at)
}

// excuses says whether an error is only that the deadline has passed while the clock stood still, and then moves it on.
func (d *deadline) excuses(err error) bool {
	if !isTimeout(err) {
		return false
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	left := d.clock.wait(d.due)
	if d.due.IsZero() || time.Now().Before(d.onWall) || left <= 0 {
		return false
	}
	d.onWall = time.Now().Add(left)
	return d.apply(d.onWall) == nil
}
