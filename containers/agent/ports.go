package agent

import (
	"net"
	"net/netip"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers/link"
)

// rawTCP is a connection whose reads and writes cannot cost a thread.
type rawTCP struct {
	rawIO
	tcp *net.TCPConn
}

func newRawTCP(conn net.Conn) rawTCP {
	tcp := conn.(*net.TCPConn)
	return rawTCP{newRawIO(tcp), tcp}
}

func (c rawTCP) CloseWrite() error { return c.tcp.CloseWrite() }
func (c rawTCP) Close() error      { return c.tcp.Close() }

// servedTCP is a connection to a server, which ends when the daemon closes its stream.
type servedTCP struct {
	rawTCP
	stream *link.Stream
}

// CloseWrite goes on watching the stream, which the relay no longer reads.
func (c servedTCP) CloseWrite() error {
	go func() {
		_, _, _ = c.stream.Next()
		_ = c.Close()
	}()
	return c.rawTCP.CloseWrite()
}

// dial joins the stream to a server on loopback. Some servers take "localhost" to mean IPv6 alone.
func (a *agent) dial(port uint16, stream *link.Stream) error {
	for _, address := range []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()} {
		conn, err := net.DialTimeout("tcp", netip.AddrPortFrom(address, port).String(), 5*time.Second)
		if err != nil {
			continue
		}
		_ = stream.SendJSON(link.KindReply, done{}) // on failure the relay ends at once
		link.RelayUpTo(a.sizes.Relay, servedTCP{newRawTCP(conn), stream}, stream)
		return nil
	}
	return api.Errorf(api.CodeConflict, "nothing in the sandbox accepts connections on port %d; start the server first", port)
}
