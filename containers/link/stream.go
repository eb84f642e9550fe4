package link

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"time"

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
	headerBytes = 5
	// ChunkBytes is the most data that one frame carries, but for a transfer's.
	ChunkBytes = 128 << 10
	// transferBytes is the most that a file's transfer moves in one step.
	transferBytes = 512 << 10
	// maxAgentFrame and maxDaemonFrame bound the frames that each side sends.
	maxAgentFrame  = 1 << 20
	maxDaemonFrame = 32 << 20
	maxDetailBytes = 8 << 10
)

var (
	// ErrProtocol means that the other side sent something that it must not.
	ErrProtocol = errors.New("the link's protocol was broken")
	// ErrClosed means that the link or the stream ended before the operation did.
	ErrClosed = errors.New("the link closed")
)

var frameBuffers = sync.Pool{New: func() any { return new([headerBytes + ChunkBytes]byte) }}

// Stream carries one operation's frames. As a [net.Conn] it carries the data
// frames alone. One goroutine may read while any number write.
type Stream struct {
	net.Conn
	maxFrame int
	// violate is told of a protocol error, and ends the whole link.
	violate func(error)

	reading sync.Mutex
	frame   []byte // the frame so far, kept so that a read can resume after a deadline
	whole   bool
	end     error // what Read returns, once the data has ended

	closing sync.Once
	closed  chan struct{}
}

func newStream(conn net.Conn, maxFrame int, violate func(error)) *Stream {
	return &Stream{Conn: conn, maxFrame: maxFrame, violate: violate, closed: make(chan struct{})}
}

// Send writes one frame.
func (s *Stream) Send(kind Kind, payload []byte) error {
	var frame []byte
	if len(payload) > 4096 {
		buffer := frameBuffers.Get().(*[headerBytes + ChunkBytes]byte)
		defer frameBuffers.Put(buffer)
		frame = buffer[:0]
	}
	return s.sendInPlace(kind, append(append(frame, make([]byte, headerBytes)...), payload...))
}

// sendInPlace writes a frame whose first bytes were left free for its header.
func (s *Stream) sendInPlace(kind Kind, frame []byte) error {
	frame[0] = byte(kind)
	binary.BigEndian.PutUint32(frame[1:], uint32(len(frame)-headerBytes))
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
	if err := s.fill(headerBytes); err != nil {
		return 0, 0, err
	}
	kind, length := Kind(s.frame[0]), int64(binary.BigEndian.Uint32(s.frame[1:]))
	if kind == 0 || kind >= kindLimit || length > int64(s.maxFrame) {
		return 0, 0, s.broken("a frame of kind %d and %d bytes", kind, length)
	}
	return kind, int(length), nil
}

func (s *Stream) payload(kind Kind, length int) ([]byte, error) {
	if err := s.fill(headerBytes + length); err != nil {
		return nil, err
	}
	s.whole = true
	if kind == KindError {
		return nil, s.peerError(s.frame[headerBytes:])
	}
	return s.frame[headerBytes:], nil
}

func (s *Stream) fill(size int) error {
	for len(s.frame) < size {
		s.frame = slices.Grow(s.frame, size-len(s.frame))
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
	if kind != want {
		return s.broken("a frame of kind %d where %d was due", kind, want)
	}
	return s.decode(payload, value)
}

func (s *Stream) decode(payload []byte, value any) error {
	if value != nil && json.Unmarshal(payload, value) != nil {
		return s.broken("a message that does not decode")
	}
	return nil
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

// Close abandons the operation, and wakes this side's reader and writers.
func (s *Stream) Close() error {
	s.closing.Do(func() {
		close(s.closed)
		_ = s.SetReadDeadline(time.Unix(1, 0))
		// yamux can only half-close. Unless we read on, the other side blocks
		// in a write and never sees the close. This ends with its close or the link.
		go func() {
			_ = s.Conn.Close()
			s.awaitReader()
			for {
				_ = s.SetReadDeadline(time.Time{})
				if _, err := io.Copy(io.Discard, s.Conn); !isTimeout(err) {
					return
				}
			}
		}()
	})
	return nil
}

// awaitReader returns when no read is under way. A later one must not wait for
// the other side, so the lock is not kept.
func (s *Stream) awaitReader() {
	s.reading.Lock()
	defer s.reading.Unlock()
}

// Closed is closed once this side has called Close.
func (s *Stream) Closed() <-chan struct{} { return s.closed }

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
