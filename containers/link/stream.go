package link

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"sync"
	"unicode/utf8"

	"github.com/sandboxd/sandboxd/api"
)

// Kind is a frame's first byte. Four bytes of length and the payload follow.
type Kind byte

// The kinds of frame.
const (
	KindRequest Kind = iota + 1
	KindReply
	KindError
	KindData
	KindStderr
	KindEnd // no more data in this direction
	KindCut // the same, and what came is not whole
	KindControl
	kindLimit
)

const (
	// HeaderBytes is how much of a frame is not payload.
	HeaderBytes = 5
	// ChunkBytes is the most data that one frame carries, but for a transfer's.
	ChunkBytes = 128 << 10
	// transferBytes is the most that a file's transfer moves in one step.
	transferBytes = 512 << 10
	// maxAgentFrame and maxDaemonFrame bound the frames that each side sends.
	maxAgentFrame  = 1 << 20
	maxDaemonFrame = 32 << 20
	// MaxReplyBytes bounds a frame of the agent's that the daemon holds whole, which is any but a transfer's.
	MaxReplyBytes = 256 << 10
	// maxReplyValues bounds the JSON values in one, since three bytes can decode to a hundred.
	maxReplyValues = 4096
	maxDetailBytes = 8 << 10
)

var (
	// ErrProtocol means that the other side sent something that it must not.
	ErrProtocol = errors.New("the link's protocol was broken")
	// ErrClosed means that the link or the stream ended before the operation did.
	ErrClosed = errors.New("the link closed")
)

var frameBuffers = sync.Pool{New: func() any { return new([HeaderBytes + ChunkBytes]byte) }}

// Stream carries one operation's frames. As a [net.Conn] it carries the data
// frames alone. One goroutine may read while any number write.
type Stream struct {
	net.Conn
	// maxFrame bounds any frame, and maxWhole one that is not read piece by piece.
	maxFrame, maxWhole int
	// distrusted says that the other side is the agent.
	distrusted bool
	tab        *tab // nil at the agent's end
	// violate is told of a protocol error, and ends the whole link.
	violate func(error)

	reading sync.Mutex
	frame   []byte // the frame so far, kept so that a read can resume after a deadline
	whole   bool
	end     error // what Read returns, once the data has ended

	closing sync.Once
	closed  chan struct{}
	// gone ends once both sides have closed the stream, or this one has and the link has ended.
	gone     context.Context
	markGone context.CancelFunc
}

func newStream(conn net.Conn, maxFrame int, violate func(error)) *Stream {
	s := &Stream{Conn: conn, maxFrame: maxFrame, maxWhole: maxFrame, violate: violate, closed: make(chan struct{})}
	s.gone, s.markGone = context.WithCancel(context.Background())
	return s
}

// Send writes one frame.
func (s *Stream) Send(kind Kind, payload []byte) error {
	var frame []byte
	if len(payload) > 4096 {
		buffer := frameBuffers.Get().(*[HeaderBytes + ChunkBytes]byte)
		defer frameBuffers.Put(buffer)
		frame = buffer[:0]
	}
	return s.SendInPlace(kind, append(append(frame, make([]byte, HeaderBytes)...), payload...))
}

// SendInPlace writes a frame whose first bytes were left free for its header.
func (s *Stream) SendInPlace(kind Kind, frame []byte) error {
	frame[0] = byte(kind)
	binary.BigEndian.PutUint32(frame[1:], uint32(len(frame)-HeaderBytes))
	_, err := s.Conn.Write(frame)
	return transportError(err)
}

// SendJSON writes value as one frame.
func (s *Stream) SendJSON(kind Kind, value any) error {
	payload, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return s.Send(kind, payload)
}

// Next reads one frame. The payload is valid until the next read. An error
// frame comes back as its [*api.Error].
func (s *Stream) Next() (Kind, []byte, error) {
	s.reading.Lock()
	defer s.reading.Unlock()
	kind, length, err := s.header()
	if err != nil {
		return 0, nil, err
	}
	payload, err := s.payload(kind, length)
	return kind, payload, err
}

// header reads the current frame's header, unless it has been read.
func (s *Stream) header() (Kind, int, error) {
	if s.whole {
		s.frame, s.whole = s.frame[:0], false
	}
	if err := s.fill(HeaderBytes); err != nil {
		return 0, 0, err
	}
	kind, length := Kind(s.frame[0]), int64(binary.BigEndian.Uint32(s.frame[1:]))
	if kind == 0 || kind >= kindLimit || length > int64(s.maxFrame) {
		return 0, 0, s.broken("a frame of kind %d and %d bytes", kind, length)
	}
	return kind, int(length), nil
}

func (s *Stream) payload(kind Kind, length int) ([]byte, error) {
	if length > s.maxWhole {
		return nil, s.broken("a frame of kind %d and %d bytes", kind, length)
	}
	if err := s.fill(HeaderBytes + length); err != nil {
		return nil, err
	}
	s.whole = true
	if kind == KindError {
		return nil, s.peerError(s.frame[HeaderBytes:])
	}
	return s.frame[HeaderBytes:], nil
}

func (s *Stream) fill(size int) error {
	if cap(s.frame) < size {
		s.frame = append(make([]byte, 0, max(size, 256)), s.frame...)
	}
	for len(s.frame) < size {
		n, err := s.readSome(s.frame[len(s.frame):size])
		if err != nil {
			return err
		}
		s.frame = s.frame[:len(s.frame)+n]
	}
	return nil
}

// readSome returns bytes or an error, and never both.
func (s *Stream) readSome(p []byte) (int, error) {
	select {
	case <-s.closed:
		return 0, ErrClosed
	default:
	}
	n, err := s.Conn.Read(p)
	if n > 0 {
		s.tab.read(n)
		return n, nil
	}
	return 0, transportError(err)
}

// Receive reads a frame of the given kind into value, which may be nil.
func (s *Stream) Receive(want Kind, value any) error {
	kind, payload, err := s.Next()
	if err != nil {
		return err
	}
	if len(payload) > 4096 {
		s.dropFrame() // or a command's script would be held for as long as it runs
	}
	if kind != want {
		return s.broken("a frame of kind %d where %d was due", kind, want)
	}
	return s.decode(payload, value)
}

func (s *Stream) decode(payload []byte, value any) error {
	if s.distrusted && !modest(payload) {
		return s.broken("a message that would decode to far more than its size")
	}
	if value != nil && json.Unmarshal(payload, value) != nil {
		return s.broken("a message that does not decode")
	}
	return nil
}

// modest says that JSON text has few values, and no byte that would be decoded as three.
func modest(text []byte) bool {
	values, quoted := 0, false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case !quoted && (c == ',' || c == '[' || c == '{'):
			values++
		}
	}
	return values <= maxReplyValues && utf8.Valid(text)
}

// peerError lets through only the codes that a sandbox has a right to cause, so
// that it cannot pose as the daemon.
func (s *Stream) peerError(payload []byte) error {
	var sent api.Error
	if err := s.decode(payload, &sent); err != nil {
		return err
	}
	switch sent.Code {
	case api.CodeInvalidRequest, api.CodeInvalidPath, api.CodeIsDirectory, api.CodeNotRegularFile,
		api.CodeInvalidArchive, api.CodePermissionDenied, api.CodeFileNotFound, api.CodeConflict,
		api.CodeTooLarge, api.CodeNoSpace, api.CodeInternal:
	default:
		return s.broken("an error code that is not the agent's to give")
	}
	problem := api.Errorf(sent.Code, "%s", sent.Detail[:min(len(sent.Detail), maxDetailBytes)])
	problem.SizeBytes, problem.LimitBytes = sent.SizeBytes, sent.LimitBytes
	return problem
}

func (s *Stream) broken(format string, args ...any) error {
	err := fmt.Errorf("%w: %s", ErrProtocol, fmt.Sprintf(format, args...))
	s.violate(err)
	return err
}

func isTimeout(err error) bool {
	timeout, ok := errors.AsType[net.Error](err)
	return ok && timeout.Timeout()
}

func transportError(err error) error {
	if err == nil || isTimeout(err) {
		return err
	}
	return ErrClosed
}
