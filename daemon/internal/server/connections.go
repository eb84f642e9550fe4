package server

import (
	"context"
	"errors"
	"net"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers/link"
	"github.com/sandboxd/sandboxd/daemon/internal/fair"
	"github.com/sandboxd/sandboxd/daemon/internal/gate"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

const (
	// maxConnections keeps one user from taking all of the daemon's descriptors.
	maxConnections = 4096
	// connectionBytes is a connection's buffers and goroutine, and a request's head of up to usualHeadBytes.
	connectionBytes = 32 << 10
	usualHeadBytes  = 8 << 10
	// maxHeadLines bounds what a head unfolds into before anybody knows its tenant.
	maxHeadLines = 500
	// unfoldedQueryBytes is the most memory that one byte of a query takes once it is parsed.
	unfoldedQueryBytes = 16
)

// connections counts each user's open connections.
type connections struct {
	mu    sync.Mutex
	count map[uint32]int
}

func (c *connections) add(uid uint32, change int) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.count == nil {
		c.count = map[uint32]int{}
	}
	c.count[uid] += change
	return c.count[uid]
}

// Listen wraps a Unix listener, so that the server knows who is on each connection.
func (s *Server) Listen(inner net.Listener) net.Listener { return listener{inner, s} }

type listener struct {
	net.Listener
	server *Server
}

func (l listener) Accept() (net.Conn, error) {
	for {
		accepted, err := l.Listener.Accept()
		socket, isUnix := accepted.(*net.UnixConn)
		if err != nil || !isUnix {
			return accepted, err
		}
		if c := l.server.admit(socket, readPeer(socket)); c != nil {
			return c, nil
		}
	}
}

// admit returns nil, having closed the connection, if its user has far too many.
func (s *Server) admit(socket link.Conn, from peer) *conn {
	c := &conn{Conn: socket, peer: from, memory: s.service.Account(policy.Owner{UID: from.uid})}
	c.head.Store(new(gate.Head))
	c.memory.Overdraw(connectionBytes)
	open := s.connections.add(from.uid, 1)
	c.uncount = sync.OnceFunc(func() {
		s.connections.add(from.uid, -1)
		c.memory.Close()
	})
	if open > 2*maxConnections {
		_ = c.Close()
		return nil
	}
	if open > maxConnections {
		c.peer.refusal = api.Errorf(api.CodeQuotaExceeded, "you hold more than %d connections to the daemon; close some", maxConnections)
	}
	return c
}

// conn is a connection that counts against its user, who is known before any tenant is.
type conn struct {
	link.Conn
	peer    peer
	uncount func()
	memory  *fair.Account
	// serving says that a request's head has been read, so that its call counts all else.
	serving atomic.Bool
	// head is replaced for each request.
	head atomic.Pointer[gate.Head]
}

// Read pays for a large head as it comes, and fails once the user cannot.
func (c *conn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if c.serving.Load() {
		return n, err
	}
	head := c.head.Load()
	head.Add(p[:n])
	if head.Lines > maxHeadLines {
		return 0, c.refuse(api.Errorf(api.CodeTooLarge, "a request may have at most %d lines of headers", maxHeadLines))
	}
	if head.Bytes > usualHeadBytes {
		// It is held as text, and as parsed.
		if problem, refused := errors.AsType[*api.Error](c.memory.Resize(connectionBytes + 3*head.Bytes)); refused {
			return 0, c.refuse(problem)
		}
	}
	return n, err
}

// refuse answers a request that net/http has yet to see, and closes the connection.
func (c *conn) refuse(problem *api.Error) error {
	gate.Refuse(c.Conn, problem)
	_ = c.Close()
	return net.ErrClosed
}

func (c *conn) Close() error {
	c.uncount()
	return c.Conn.Close()
}

func noteState(accepted net.Conn, state http.ConnState) {
	c, ours := accepted.(*conn)
	if !ours {
		return
	}
	c.serving.Store(state != http.StateNew && state != http.StateIdle)
	if c.head.Swap(new(gate.Head)).Bytes > usualHeadBytes {
		c.memory.Overdraw(connectionBytes)
	}
}

func withPeer(ctx context.Context, accepted net.Conn) context.Context {
	if c, ok := accepted.(*conn); ok {
		return context.WithValue(ctx, peerKey{}, c.peer)
	}
	return ctx
}
