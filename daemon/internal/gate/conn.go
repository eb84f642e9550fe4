package gate

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers/link"
	"github.com/sandboxd/sandboxd/daemon/internal/fair"
	"golang.org/x/sys/unix"
)

const (
	// connectionBytes is a connection's buffers, those of TLS too, its goroutine and a request's head.
	connectionBytes = 128 << 10
	// visitorPatience is how long a visitor's connection is kept between two requests.
	visitorPatience = 2 * time.Minute
	// The kernel probes a quiet connection, and gives up on a peer that has been silent for silenceLimit.
	probeAfter   = 15 * time.Second
	probeEvery   = 5 * time.Second
	probes       = 3
	silenceLimit = probeAfter + probes*probeEvery
)

// conn is what net/http reads and writes. It hides TLS from that, so that it can measure a request's head.
type conn struct {
	link.Conn // the socket, or TLS over it
	socket    *net.TCPConn
	gate      *Gate
	source    netip.Prefix
	// ended is done once the connection is closed.
	ended  context.Context
	end    context.CancelFunc
	expiry *time.Timer

	// handshake is nil once that is done, or if there is none.
	handshake func() error
	// head is nil while a request is being served.
	head atomic.Pointer[Head]

	// These need gate.mu.
	reply        http.Header // of the request that is being served
	pass         *pass
	memory       *fair.Account
	strangeSince time.Time // zero unless it is among the strangers
	closed       bool
}

func (g *Gate) open(socket *net.TCPConn) *conn {
	_ = socket.SetKeepAliveConfig(net.KeepAliveConfig{Enable: true, Idle: probeAfter, Interval: probeEvery, Count: probes})
	remote, _ := socket.RemoteAddr().(*net.TCPAddr)
	c := &conn{Conn: socket, socket: socket, gate: g, source: sourceOf(remote.AddrPort().Addr())}
	c.ended, c.end = context.WithCancel(context.Background())
	c.head.Store(new(Head))
	if g.config().Listen.Certificate != nil {
		c.secure()
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	c.expiry = time.AfterFunc(g.patience, c.abort)
	g.estrange(c)
	return c
}

// metered fails a handshake that is too long. TLS itself would buffer 256 KiB of one.
type metered struct {
	net.Conn
	left int // negative for no limit
}

func (m *metered) Read(p []byte) (int, error) {
	if m.left < 0 {
		return m.Conn.Read(p)
	}
	if m.left == 0 {
		return 0, errors.New("the handshake is too long")
	}
	n, err := m.Conn.Read(p[:min(len(p), m.left)])
	m.left -= n
	return n, err
}

func (c *conn) secure() {
	meter := &metered{c.socket, maxHandshakeBytes}
	secured := tls.Server(meter, c.gate.tls)
	c.Conn = secured
	c.handshake = func() error {
		err := secured.Handshake()
		meter.left = -1
		if plain, ok := errors.AsType[tls.RecordHeaderError](err); ok && plain.Conn != nil {
			Refuse(c.socket, api.Errorf(api.CodeInvalidRequest, "this listener speaks TLS; use https://, and replace any key that you have just sent in the clear"))
		}
		return err
	}
}

func (c *conn) Read(p []byte) (int, error) {
	if handshake := c.handshake; handshake != nil {
		c.handshake = nil
		if handshake() != nil {
			c.abort()
			return 0, net.ErrClosed
		}
	}
	n, err := c.Conn.Read(p)
	head := c.head.Load()
	if head == nil {
		return n, err
	}
	head.Add(p[:n])
	if head.Lines > maxHeadLines {
		Refuse(c.Conn, api.Errorf(api.CodeTooLarge, "over the network, a request may have at most %d lines of headers", maxHeadLines))
		c.abort()
		return 0, net.ErrClosed
	}
	return n, err
}

// begin makes a reply the connection's last, unless its request is admitted.
func (c *conn) begin(w http.ResponseWriter) {
	c.gate.mu.Lock()
	defer c.gate.mu.Unlock()
	c.reply = w.Header()
	c.reply.Set("Connection", "close")
	// One that was admitted before stays in its share, but this request has a stranger's time.
	if c.pass != nil {
		c.expiry.Reset(c.gate.patience)
	}
}

// welcome needs gate.mu, and undoes begin.
func (c *conn) welcome() {
	c.reply.Del("Connection")
	c.expiry.Stop()
}

// rest starts the wait for the next request. A key's has no end: closing would race with the client's next POST.
func (c *conn) rest() {
	c.head.Store(new(Head))
	c.gate.mu.Lock()
	defer c.gate.mu.Unlock()
	if c.pass != nil && c.pass.sandboxID != "" {
		c.expiry.Reset(visitorPatience)
	}
}

// Close says goodbye in TLS first, which waits at most five seconds.
func (c *conn) Close() error {
	defer c.abort()
	return c.Conn.Close()
}

func (c *conn) abort() {
	c.gate.mu.Lock()
	defer c.gate.mu.Unlock()
	c.gate.drop(c)
}

// drop needs g.mu. It closes the socket under TLS, which never waits for the peer.
func (g *Gate) drop(c *conn) {
	c.closed = true
	c.expiry.Stop()
	g.strangers.remove(c)
	g.release(c)
	_ = c.socket.Close()
	c.end()
}

type connKey struct{}

func withConn(_ context.Context, accepted net.Conn) context.Context {
	c := accepted.(*conn)
	return context.WithValue(c.ended, connKey{}, c)
}

func connOf(request context.Context) *conn {
	c, _ := request.Value(connKey{}).(*conn)
	return c
}

func noteState(accepted net.Conn, state http.ConnState) {
	switch c := accepted.(*conn); state {
	case http.StateActive:
		c.head.Store(nil)
	case http.StateIdle:
		c.rest()
	default:
	}
}

// Socket returns the TCP socket of a request's connection, or nil if the request did not come through a gate.
func Socket(request context.Context) syscall.RawConn {
	c := connOf(request)
	if c == nil {
		return nil
	}
	raw, _ := c.socket.SyscallConn() // fails only for a nil socket
	return raw
}

// HangUp closes the connection of a request that came through a gate, which ends any read or write on it.
func HangUp(request context.Context) { connOf(request).abort() }

// Closed returns a context that ends when the gate closes a request's connection. Unlike the request's, it outlasts a half-close.
func Closed(request context.Context) context.Context {
	if c := connOf(request); c != nil {
		return c.ended
	}
	return context.Background()
}

// ExpectAcknowledgements is for a reply that is short and stays open. The kernel does not probe while it has something to send
// again, and would try that for a quarter of an hour. Other replies are left alone, since this also ends one that is not being read.
func ExpectAcknowledgements(request context.Context) (undo func()) {
	socket := Socket(request)
	limit := func(silence time.Duration) {
		if socket != nil {
			_ = socket.Control(func(fd uintptr) {
				_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, int(silence.Milliseconds()))
			})
		}
	}
	limit(silenceLimit)
	return func() { limit(0) }
}
