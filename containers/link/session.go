package link

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"sync/atomic"
	"time"

	"github.com/hashicorp/yamux"
)

const (
	// Patience is how long the daemon waits for an answer that is due at once.
	// A sandbox at its CPU limit answers in well under a second.
	Patience = 10 * time.Second
	// MaxOperations is how many operations the daemon runs at once in a sandbox.
	MaxOperations = 256
	// maxStreams counts both sides' streams and those that are still closing.
	maxStreams = 1024
	// daemonWindow is how much the agent may send on a stream before it is read.
	daemonWindow = 512 << 10
)

// Session is one end of a link.
type Session struct {
	mux       *yamux.Session
	transport *transport
	maxFrame  int
	fault     atomic.Pointer[error]
	// missed is how many beats in a row have passed in silence.
	missed atomic.Int32
	clock  Clock
	slow   bool
}

func (s *Session) patience() time.Duration {
	if s.slow {
		return stall
	}
	return Patience
}

// NewAgentSession makes conn the agent's end of a link, on the daemon's terms, and closes
// conn if it cannot. dialBypass may be nil. Call both Serve and ServeBypass on the session.
func NewAgentSession(conn io.ReadWriteCloser, dialBypass func() (net.Conn, error), sizes Sizes) (*Session, error) {
	under := &transport{conn: conn, input: conn}
	agreed, err := greetDaemon(conn, dialBypass != nil)
	if err == nil && agreed.Bypass {
		under.bypass, err = dialBypass()
	}
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	// Without a heartbeat the agent outwaits a daemon that is stopped: only a close ends its sandbox.
	mux, err := yamux.Server(under, muxConfig(24*time.Hour, uint32(sizes.Window)))
	if err != nil {
		_ = under.Close()
		return nil, err
	}
	s := &Session{mux: mux, transport: under, maxFrame: maxDaemonFrame}
	s.keepBeating(agreed.heartbeat())
	return s, nil
}

// muxConfig lets the other side send window bytes on each stream before they are read.
func muxConfig(writeTimeout time.Duration, window uint32) *yamux.Config {
	return &yamux.Config{
		AcceptBacklog:          max(MaxOperations, MaxAgentStreams),
		KeepAliveInterval:      time.Hour, // must be set, though keepalive is off
		ConnectionWriteTimeout: writeTimeout,
		MaxStreamWindowSize:    window,
		// No StreamCloseTimeout: its reset would drop data that a slow caller
		// has yet to read. maxStreams bounds half-closed streams instead.
		LogOutput: io.Discard,
	}
}

// Open starts an operation on the other side.
func (s *Session) Open(request Request) (*Stream, error) {
	encoded, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}
	return s.openStream(encoded, false)
}

// openStream with forHolder gives a stream that a hold does not bind.
func (s *Session) openStream(request []byte, forHolder bool) (*Stream, error) {
	if s.mux.NumStreams() >= maxStreams {
		return nil, s.tooManyStreams()
	}
	conn, err := s.mux.OpenStream()
	if err != nil {
		return nil, transportError(err)
	}
	stream := s.adopt(conn, forHolder)
	_ = stream.SetWriteDeadline(time.Now().Add(s.patience()))
	if err := stream.Send(KindRequest, request); err != nil {
		_ = stream.Close()
		return nil, err
	}
	_ = stream.SetWriteDeadline(time.Time{})
	return stream, nil
}

func (s *Session) adopt(conn *yamux.Stream, forHolder bool) *Stream {
	stream := newStream(s.transport.track(conn), s.maxFrame, s.Break)
	ledger := s.transport.ledger
	if ledger == nil {
		return stream
	}
	if !forHolder {
		stream.Conn = s.holdable(stream.Conn)
	}
	stream.maxWhole = MaxReplyBytes
	stream.distrusted = true
	if refused := ledger.attach(conn.StreamID(), stream); refused {
		_ = stream.Close()
	}
	return stream
}

// Serve calls handle, each time in a new goroutine, for the operations that the
// other side starts. It closes each stream afterwards, and returns when the link ends.
func (s *Session) Serve(handle func(Request, *Stream)) {
	for {
		conn, err := s.mux.AcceptStream()
		if errors.Is(err, yamux.ErrConnectionWriteTimeout) {
			s.Break(ErrUnresponsive)
		}
		if err != nil {
			return
		}
		if s.mux.NumStreams() > maxStreams {
			_ = s.tooManyStreams()
			return
		}
		go func() {
			stream := s.adopt(conn, false)
			defer stream.tab.served()
			defer stream.Close()
			if request, err := s.receiveRequest(stream); err == nil {
				handle(request, stream)
			}
		}()
	}
}

// receiveRequest holds an agent to a small request, which is due at once.
func (s *Session) receiveRequest(stream *Stream) (request Request, err error) {
	if stream.distrusted {
		stream.maxWhole = maxAgentRequest
		stop := s.clock.AfterFunc(s.patience(), func() {
			s.Break(fmt.Errorf("%w: a stream with no request after %s", ErrProtocol, s.patience()))
		})
		defer stop()
	}
	err = stream.Receive(KindRequest, &request)
	return request, err
}

func (s *Session) tooManyStreams() error {
	err := fmt.Errorf("%w: more than %d streams", ErrProtocol, maxStreams)
	s.Break(err)
	return err
}

// Break ends the link because of a fault on the other side.
func (s *Session) Break(fault error) {
	s.blame(fault)
	_ = s.Close()
}

func (s *Session) blame(fault error) { s.fault.CompareAndSwap(nil, &fault) }

// Fault returns what the link was broken for, or nil.
func (s *Session) Fault() error {
	// yamux gives up by itself on a stream that is not accepted in time, and on frames that it cannot read.
	if s.mux.IsClosed() && !s.transport.endExplained.Load() {
		s.blame(ErrUnresponsive)
	}
	fault := s.fault.Load()
	if fault == nil {
		return nil
	}
	// A call's deadline passes before the heartbeat's does.
	if errors.Is(*fault, ErrUnresponsive) && s.missed.Load() > 0 {
		return ErrSilent
	}
	return *fault
}

// Close ends the link, and with it the sandbox.
func (s *Session) Close() error {
	if !s.mux.IsClosed() {
		s.transport.endExplained.Store(true)
	}
	s.transport.end()
	return s.mux.Close()
}

// Done is closed when the link has ended.
func (s *Session) Done() <-chan struct{} { return s.mux.CloseChan() }

// StreamBytes is the most memory that one stream which the daemon opened makes it hold, whatever the agent does:
//
//   - yamux's buffer, which is twice the window and 16 KiB
//   - a whole frame, which is MaxReplyBytes, and as much again for its text when decoded
//   - the values that it decodes to, 384 KiB
//   - a piece of a transfer
//   - its goroutines
//
// A command's input has a stream of its own, while it is being written.
const StreamBytes = 5 << 19
