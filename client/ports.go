package client

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"
	"strconv"

	"github.com/sandboxd/sandboxd/api"
)

// PortConn is a TCP connection into a sandbox.
type PortConn interface {
	net.Conn
	// CloseWrite ends this side's data, and leaves the other direction open.
	CloseWrite() error
}

type portConn struct {
	PortConn
	input io.Reader
}

func (p portConn) Read(buffer []byte) (int, error) { return p.input.Read(buffer) }

// DialPort connects to a port on a sandbox's loopback, whatever its network.
// ctx bounds only the connecting.
func (c *Client) DialPort(ctx context.Context, id string, port int) (PortConn, error) {
	built, err := c.build(ctx, request{
		method: http.MethodGet, path: sandboxPath(id, "/ports/"+strconv.Itoa(port)),
		header: http.Header{"Connection": {"Upgrade"}, "Upgrade": {api.PortUpgrade}},
	})
	if err != nil {
		return nil, err
	}
	// Not through the transport, whose upgraded connections have no deadlines.
	conn, err := c.dial(ctx)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	input := bufio.NewReader(conn)
	var reply *http.Response
	if err = built.Write(conn); err == nil {
		reply, err = http.ReadResponse(input, built)
	}
	if err != nil {
		err = interrupted(ctx, err)
	} else if err = problemIn(reply); err == nil {
		return portConn{conn.(PortConn), input}, nil
	}
	_ = conn.Close()
	return nil, err
}
