package server

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/coder/websocket"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers/link"
	"github.com/sandboxd/sandboxd/daemon/internal/commands"
)

const (
	maxTerminalFrame = 1 << 20
	// typeAhead is how many frames of input may wait for a process that is not reading.
	typeAhead = 16
	// inputGrace is how long input may still be delivered after its caller has left.
	inputGrace = 5 * time.Second
)

// terminal joins a WebSocket to a process. Binary frames are bytes, and text frames are an api.TerminalMessage.
func terminal(c *call, process *commands.Process) error {
	if !strings.EqualFold(c.request.Header.Get("Upgrade"), "websocket") {
		return invalid("this route needs a WebSocket handshake; the output route has the same bytes over plain HTTP")
	}
	// No browser can reach a Unix socket by itself, so the Origin header means nothing here.
	socket, err := websocket.Accept(c.ResponseWriter, c.request, &websocket.AcceptOptions{InsecureSkipVerify: true})
	if c.status = http.StatusSwitchingProtocols; err != nil {
		c.status = http.StatusBadRequest
		return nil //nolint:nilerr // Accept has answered.
	}
	defer socket.CloseNow() //nolint:errcheck // It may be closed already.
	socket.SetReadLimit(maxTerminalFrame)
	ctx, hangUp := context.WithCancel(context.WithoutCancel(c.ctx))
	defer hangUp()
	go func() {
		defer hangUp()
		readTerminal(ctx, socket, process)
	}()
	sent := delivery{next: c.number("offset", 0)}
	if process.Read(ctx, sent.next, true, func(chunk commands.Chunk) error {
		sent.add(chunk)
		return socket.Write(ctx, websocket.MessageBinary, chunk.Data)
	}) == nil {
		last, _ := encode(api.TerminalMessage{Type: api.TerminalExit, Result: sent.rest(*process.Result())})
		_ = socket.Write(ctx, websocket.MessageText, last)
		_ = socket.Close(websocket.StatusNormalClosure, "")
	}
	return nil
}

func readTerminal(ctx context.Context, socket *websocket.Conn, process *commands.Process) {
	// Apart from the reads, so that input which the process is slow to take holds up no resize, signal or hang-up.
	input := make(chan []byte, typeAhead) // nil is the end of input
	defer close(input)
	delivering, giveUp := context.WithCancel(context.WithoutCancel(ctx))
	context.AfterFunc(ctx, func() { time.AfterFunc(inputGrace, giveUp) })
	go func() {
		for data := range input {
			_ = process.Input(delivering, data, data == nil) // input after the process's end is dropped, as on any terminal
		}
	}()
	for {
		kind, data, err := socket.Read(ctx)
		var message api.TerminalMessage
		switch {
		case err != nil:
			return
		case kind == websocket.MessageBinary:
			err = queueInput(ctx, socket, input, append([]byte{}, data...))
		case json.Unmarshal(data, &message) == nil && message.Type == api.TerminalEOF:
			err = queueInput(ctx, socket, input, nil)
		case message.Type == api.TerminalResize && message.Rows > 0 && message.Cols > 0:
			process.Control(link.Control{Resize: &link.Size{Rows: message.Rows, Cols: message.Cols}})
		case message.Type == api.TerminalSignal && api.CodeOf(process.Signal(message.Signal)) != api.CodeInvalidRequest:
		default:
			_ = socket.Close(websocket.StatusUnsupportedData, `a text frame is JSON whose type is "resize" (rows, cols), "signal" (signal) or "eof"`)
			return
		}
		if err != nil {
			return
		}
	}
}

// queueInput waits for room. Meanwhile nothing reads the socket, so only a
// write, of an empty frame, can show that the caller has left.
func queueInput(ctx context.Context, socket *websocket.Conn, input chan<- []byte, data []byte) error {
	for {
		select {
		case input <- data:
			return nil
		case <-time.After(time.Second):
			if err := socket.Write(ctx, websocket.MessageBinary, nil); err != nil {
				return err
			}
		}
	}
}

func dialPort(c *call) error {
	port, err := strconv.ParseUint(c.request.PathValue("port"), 10, 16)
	if err != nil || port == 0 {
		return invalid("port: must be from 1 to 65535")
	}
	if c.request.Header.Get("Upgrade") == "" {
		return invalid("this route needs the headers Connection: Upgrade and Upgrade: %s", api.PortUpgrade)
	}
	lease, err := c.sandbox.Use()
	if err != nil {
		return err
	}
	defer lease.Release()
	// Not the request's context, which would end when the caller half-closes.
	inside, err := lease.Agent.Dial(lease.Context(), uint16(port))
	if err != nil {
		return err
	}
	defer inside.Close()
	outside, buffered, err := c.control.Hijack()
	if err != nil {
		return err
	}
	defer context.AfterFunc(lease.Context(), func() { _ = outside.Close() })()
	c.status = http.StatusSwitchingProtocols
	_, _ = io.WriteString(outside, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: "+api.PortUpgrade+"\r\n\r\n")
	link.Relay(inside, link.PutBack(outside.(*conn), link.Unread(buffered.Reader)))
	return nil
}
