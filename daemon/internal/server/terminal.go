package server

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/coder/websocket"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/commands"
	"github.com/sandboxd/sandboxd/daemon/internal/gate"
	"github.com/sandboxd/sandboxd/daemon/internal/service"
)

const (
	maxTerminalFrame = 1 << 20
	// typeAhead is how many frames of input may wait for a process that is not reading.
	typeAhead = 16
	// inputGrace is how long input may still be delivered after its caller has left.
	inputGrace = 5 * time.Second
)

// terminal joins a WebSocket to a process. Binary frames are bytes, and text frames are an api.TerminalMessage.
type terminal struct {
	call    *call
	socket  *websocket.Conn
	process service.Process
	// typed is delivered apart from the reads, so that input which the process is slow to take holds up no resize, signal or hang-up.
	typed chan typed
}

// typed is input, with the release of its memory.
type typed struct {
	api.Input
	release func()
}

func attachTerminal(c *call, process service.Process) error {
	if !strings.EqualFold(c.request.Header.Get("Upgrade"), "websocket") {
		return invalid("this route needs a WebSocket handshake; the output route has the same bytes over plain HTTP")
	}
	// The frame that is being read, as its buffer grows.
	if err := c.Reserve(2 * maxTerminalFrame); err != nil {
		return err
	}
	// No browser can reach a Unix socket by itself, or adds a key unasked, so the Origin header means nothing here.
	socket, err := websocket.Accept(c.writer, c.request, &websocket.AcceptOptions{InsecureSkipVerify: true})
	if err != nil {
		c.status = http.StatusBadRequest
		return nil //nolint:nilerr // Accept has answered.
	}
	c.status = http.StatusSwitchingProtocols
	defer socket.CloseNow() //nolint:errcheck // It may be closed already.
	socket.SetReadLimit(maxTerminalFrame)

	t := terminal{call: c, socket: socket, process: process, typed: make(chan typed, typeAhead)}
	ctx, hangUp := context.WithCancel(gate.Closed(c.ctx))
	defer hangUp()
	go t.deliver(ctx)
	go func() {
		defer hangUp()
		t.read(ctx)
	}()
	t.show(ctx, c.number("offset", 0))
	return nil
}

func (t terminal) write(ctx context.Context, kind websocket.MessageType, data []byte) error {
	ctx, cancel := context.WithTimeout(ctx, streamPatience)
	defer cancel()
	return t.socket.Write(ctx, kind, data)
}

// show sends the output, and then the result.
func (t terminal) show(ctx context.Context, offset int64) {
	result, err := t.process.Output(ctx, offset, true, func(chunk commands.Chunk) error {
		return t.write(ctx, websocket.MessageBinary, chunk.Data)
	})
	if err != nil {
		return
	}
	_ = t.write(ctx, websocket.MessageText, encode(api.TerminalMessage{Type: api.TerminalExit, Result: result}))
	_ = t.socket.Close(websocket.StatusNormalClosure, "")
}

// deliver returns once read has, and what that queued is delivered or given up.
func (t terminal) deliver(attached context.Context) {
	ctx, giveUp := context.WithCancel(context.WithoutCancel(attached))
	context.AfterFunc(attached, func() { time.AfterFunc(inputGrace, giveUp) })
	for input := range t.typed {
		_ = t.process.Input(ctx, input.Input) // input after the process's end is dropped, as on any terminal
		input.release()
	}
}

// read acts on the caller's frames until the socket fails.
func (t terminal) read(ctx context.Context) {
	defer close(t.typed)
	for {
		kind, data, err := t.socket.Read(ctx)
		if err != nil {
			return
		}
		if kind == websocket.MessageBinary {
			err = t.queue(ctx, api.Input{StdinBase64: data})
		} else {
			err = t.obey(ctx, data)
		}
		if err != nil {
			return
		}
	}
}

var errBadMessage = errors.New(`a text frame is JSON whose type is "resize" (rows, cols), "signal" (signal) or "eof"`)

func (t terminal) obey(ctx context.Context, text []byte) error {
	// Without the result, which only the daemon sends, and whose lists could unfold into many times their text.
	var message struct {
		Type, Signal string
		Rows, Cols   uint16
	}
	valid := json.Unmarshal(text, &message) == nil
	switch {
	case !valid:
	case message.Type == api.TerminalEOF:
		return t.queue(ctx, api.Input{Close: true})
	case message.Type == api.TerminalResize && message.Rows > 0 && message.Cols > 0:
		t.process.Resize(message.Rows, message.Cols)
		return nil
	case message.Type == api.TerminalSignal:
		err := t.process.Signal(message.Signal)
		if api.CodeOf(err) != api.CodeInvalidRequest {
			return nil
		}
	}
	_ = t.socket.Close(websocket.StatusUnsupportedData, errBadMessage.Error())
	return errBadMessage
}

// queue waits for room in the queue and in the caller's budget. Meanwhile nothing
// reads the socket, so only a write, of an empty frame, can show that the caller has left.
func (t terminal) queue(ctx context.Context, input api.Input) error {
	for {
		var room chan<- typed // nil, and so never ready, without the memory
		release, err := t.call.Hold(int64(cap(input.StdinBase64)))
		if err == nil {
			room = t.typed
		}
		select {
		case room <- typed{input, release}:
			return nil
		case <-time.After(time.Second):
		}
		if err == nil {
			release()
		}
		if err := t.write(ctx, websocket.MessageBinary, nil); err != nil {
			return err
		}
	}
}
