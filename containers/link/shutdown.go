package link

import (
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/yamux"
)

// While a yamux session closes, every goroutine that waits on one of its
// streams spins until the close is done. Hundreds of them starve the one that
// is closing, and take the daemon's CPU for many seconds. So at the first sign
// of the end, their deadlines are made to pass.

// transport is the byte stream under a session.
type transport struct {
	conn    io.ReadWriteCloser
	input   io.Reader // conn, which the daemon reads through its intake
	ledger  *ledger   // nil at the agent's end
	bypass  net.Conn  // ends with conn, and may be nil
	streams sync.Map  // of *yamux.Stream, until a read finds its end
	ended   atomic.Bool
	heard   atomic.Bool // whether anything has arrived since the heartbeat last looked
	// endExplained says that conn failed, or that this side closed the link, before yamux did.
	endExplained atomic.Bool
}

func (t *transport) end() {
	if !t.ended.Swap(true) {
		for stream := range t.streams.Range {
			expire(stream.(*yamux.Stream))
		}
		if t.ledger != nil {
			t.ledger.end()
		}
	}
}

// expire leaves what has arrived readable.
func expire(stream *yamux.Stream) { _ = stream.SetDeadline(time.Unix(1, 0)) }

func (t *transport) endOnError(n int, err error) (int, error) {
	if err != nil && !t.ended.Load() {
		t.endExplained.Store(true)
		t.end()
	}
	return n, err
}

func (t *transport) Read(p []byte) (int, error) {
	n, err := t.input.Read(p)
	t.heard.Store(true)
	return t.endOnError(n, err)
}

func (t *transport) Write(p []byte) (int, error) { return t.endOnError(t.conn.Write(p)) }

func (t *transport) Close() error {
	t.end()
	if t.bypass != nil {
		_ = t.bypass.Close()
	}
	return t.conn.Close()
}

func (t *transport) track(stream *yamux.Stream) tracked {
	t.streams.Store(stream, nil)
	return tracked{stream, t}
}

// tracked is a stream on which the end of the session never looks like a missed deadline.
type tracked struct {
	*yamux.Stream
	transport *transport
}

func (t tracked) Read(p []byte) (int, error) {
	n, err := t.do(t.Stream.Read, p)
	if n == 0 && err != nil && !isTimeout(err) {
		t.transport.streams.Delete(t.Stream)
	}
	return n, err
}

func (t tracked) Write(p []byte) (int, error) { return t.do(t.Stream.Write, p) }

func (t tracked) do(call func([]byte) (int, error), p []byte) (int, error) {
	if t.transport.ended.Load() {
		expire(t.Stream)
	}
	n, err := call(p)
	if err != nil && t.transport.ended.Load() {
		err = ErrClosed
	}
	return n, err
}
