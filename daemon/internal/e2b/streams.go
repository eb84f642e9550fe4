package e2b

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"strconv"
	"sync"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/server"
)

const (
	connectJSON = "application/connect+json"
	flagEnd     = 2
	// pieceBytes is the most output in one frame, and frameBytes what it takes to encode that.
	pieceBytes = 32 << 10
	frameBytes = 4 * pieceBytes
	// keepAlive is below the 50 s that the SDKs ask for, and the minute that proxies allow.
	keepAlive = 20 * time.Second
	// maxSeconds is the most that any time may be, as in the API.
	maxSeconds = 1_000_000_000
)

// object is a small message with no type of its own.
type object = map[string]any

func writeFrame(x server.Exchange, flags byte, value any) error {
	encoded, err := json.Marshal(value)
	if err != nil {
		return err
	}
	if !x.Begun() {
		x.BeginStream(connectJSON)
	}
	head := binary.BigEndian.AppendUint32([]byte{flags}, uint32(len(encoded)))
	if _, err := x.Write(append(head, encoded...)); err != nil {
		return err
	}
	return x.Flush()
}

func (c *call) frame(value any) error { return writeFrame(c.Exchange, 0, value) }

// endFrames ends a stream that has succeeded.
func (c *call) endFrames() error { return writeFrame(c.Exchange, flagEnd, object{}) }

// readFrame decodes the next message of a request's stream, and pays for it with reserve. It returns io.EOF at the end.
func (c *call) readFrame(into any, reserve func(bytes int64) error) error {
	var head [5]byte
	_, err := io.ReadFull(c.Body(), head[:])
	if errors.Is(err, io.EOF) {
		return io.EOF
	}
	size := int64(binary.BigEndian.Uint32(head[1:]))
	switch {
	case err != nil || head[0] != 0:
		return invalid("the body is not a stream of uncompressed frames of %s", connectJSON)
	case size > api.MaxBodyBytes:
		return api.TooLarge("a frame", size, api.MaxBodyBytes)
	}
	if err := reserve(3 * size); err != nil { // as text, and twice as decoded
		return err
	}
	text := make([]byte, size)
	if _, err := io.ReadFull(c.Body(), text); err != nil {
		return invalid("a frame was cut short")
	}
	return server.Unmarshal(text, into, reserve)
}

// decodeFrame reads a request that is one frame, and pays for the frames of its reply.
func (c *call) decodeFrame(into any) error {
	err := c.readFrame(into, c.Reserve)
	if errors.Is(err, io.EOF) {
		return invalid("the body has no message")
	} else if err != nil {
		return err
	}
	// Only at the body's end does net/http begin to watch for a hang-up.
	if _, err := io.ReadFull(c.Body(), make([]byte, 1)); !errors.Is(err, io.EOF) {
		return invalid("the body must be one message")
	}
	return c.Reserve(frameBytes)
}

// timeout is how long the caller gives a stream, or 0 for ever.
func (c *call) timeout() (time.Duration, error) {
	text := c.request.Header.Get("Connect-Timeout-Ms")
	if text == "" {
		return 0, nil
	}
	milliseconds, err := strconv.ParseUint(text, 10, 64)
	if err != nil || milliseconds > 1000*maxSeconds {
		return 0, invalid("Connect-Timeout-Ms: must be a whole number of milliseconds, up to %d", int64(1000*maxSeconds))
	}
	return time.Duration(milliseconds) * time.Millisecond, nil
}

// streamContext ends with the caller, or at its timeout, which is then its cause.
func (c *call) streamContext() (context.Context, context.CancelFunc, error) {
	timeout, err := c.timeout()
	if timeout == 0 {
		return c.Context(), func() {}, err
	}
	ctx, cancel := context.WithTimeoutCause(c.Context(), timeout, api.Errorf(codeTimedOut, "timed out after %v", timeout))
	return ctx, cancel, nil
}

// explainEnd replaces the error of a stream whose context has ended by the cause of that.
func explainEnd(ctx context.Context, err error) error {
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// pulse writes a stream's messages, and a keep-alive between them from the first on.
type pulse struct {
	write func(any) error
	beat  any

	mu      sync.Mutex
	timer   *time.Timer
	stopped bool
}

func (p *pulse) send(value any) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.stopped {
		return nil
	}
	p.arm()
	return p.write(value)
}

// arm needs p.mu.
func (p *pulse) arm() {
	if p.timer != nil {
		p.timer.Reset(keepAlive)
		return
	}
	p.timer = time.AfterFunc(keepAlive, func() { _ = p.send(p.beat) }) // a caller that has gone shows in the context
}

// start has keep-alives begin before any message.
func (p *pulse) start() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.arm()
}

// stop returns once nothing more will be written.
func (p *pulse) stop() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stopped = true
	if p.timer != nil {
		p.timer.Stop()
	}
}
