package client

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"slices"
	"strconv"

	"github.com/coder/websocket"

	"github.com/sandboxd/sandboxd/api"
)

const terminalFrameBytes = 256 << 10

// Terminal is a live connection to a background process. One goroutine may read
// while others write.
type Terminal struct {
	ctx    context.Context
	socket *websocket.Conn
	unread []byte
	result *api.Result
}

// Attach connects to a background process, and replays its output from offset
// on. The Terminal lasts until it is closed or ctx ends.
func (c *Client) Attach(ctx context.Context, id, processID string, offset int64) (*Terminal, error) {
	built, err := c.build(ctx, request{path: processPath(id, processID, "/terminal"), query: values("offset", strconv.FormatInt(offset, 10))})
	if err != nil {
		return nil, err
	}
	socket, reply, err := websocket.Dial(ctx, built.URL.String(), &websocket.DialOptions{
		HTTPClient: &http.Client{Transport: c.transport}, HTTPHeader: built.Header, Host: built.Host,
	})
	if err != nil {
		if reply != nil && reply.StatusCode >= 300 {
			return nil, problemIn(reply)
		}
		return nil, interrupted(ctx, err)
	}
	socket.SetReadLimit(-1)
	return &Terminal{ctx: ctx, socket: socket}, nil
}

// Read returns the process's output, and [io.EOF] once it has ended.
func (t *Terminal) Read(p []byte) (int, error) {
	for len(t.unread) == 0 {
		if t.result != nil {
			return 0, io.EOF
		}
		kind, data, err := t.socket.Read(t.ctx)
		var message api.TerminalMessage
		switch {
		case errors.Is(err, io.EOF): // which from here must mean only that the process has ended
			return 0, interrupted(t.ctx, io.ErrUnexpectedEOF)
		case err != nil:
			return 0, interrupted(t.ctx, err)
		case kind == websocket.MessageBinary:
			t.unread = data
		case json.Unmarshal(data, &message) == nil && message.Type == api.TerminalExit:
			t.result = message.Result
		}
	}
	n := copy(p, t.unread)
	t.unread = t.unread[n:]
	return n, nil
}

// Result returns how the process ended once Read has returned [io.EOF], and nil before.
func (t *Terminal) Result() *api.Result { return t.result }

// Write sends input.
func (t *Terminal) Write(p []byte) (written int, err error) {
	for chunk := range slices.Chunk(p, terminalFrameBytes) {
		if err := t.socket.Write(t.ctx, websocket.MessageBinary, chunk); err != nil {
			return written, interrupted(t.ctx, err)
		}
		written += len(chunk)
	}
	return written, nil
}

func (t *Terminal) send(message api.TerminalMessage) error {
	encoded, err := json.Marshal(message)
	if err != nil {
		return err
	}
	if err := t.socket.Write(t.ctx, websocket.MessageText, encoded); err != nil {
		return interrupted(t.ctx, err)
	}
	return nil
}

// Resize sets the size of the process's terminal.
func (t *Terminal) Resize(rows, cols uint16) error {
	return t.send(api.TerminalMessage{Type: api.TerminalResize, Rows: rows, Cols: cols})
}

// CloseWrite ends the input. A process with a terminal gets Ctrl-D.
func (t *Terminal) CloseWrite() error { return t.send(api.TerminalMessage{Type: api.TerminalEOF}) }

// Close detaches. That cancels the process only if it is tethered.
func (t *Terminal) Close() error { return t.socket.CloseNow() }
