package client

import (
	"cmp"
	"context"
	"errors"
	"net"
	"os"
	"syscall"

	"github.com/sandboxd/sandboxd/client/places"
)

// Socket connects, and returns the path of the socket that answered, or the URL.
func (c *Client) Socket(ctx context.Context) (string, error) {
	conn, err := c.dial(ctx)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	if c.remote != nil {
		return c.remote.url, nil
	}
	return conn.RemoteAddr().String(), nil
}

// uploadPiece is how much of an upload is written at once.
const uploadPiece = 512 << 10

func dialUnix(ctx context.Context, path string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialUnix(ctx, "unix", nil, &net.UnixAddr{Net: "unix", Name: path})
	if err != nil {
		return nil, err
	}
	_ = conn.SetWriteBuffer(2 * uploadPiece) // the host may grant less
	return conn, nil
}

func (c *Client) dial(ctx context.Context) (net.Conn, error) {
	if c.remote != nil {
		return c.remote.dial(ctx)
	}
	if c.socket == "" {
		if conn, err := dialUnix(ctx, places.UserSocket()); err == nil {
			return conn, nil
		}
	}
	path := cmp.Or(c.socket, places.SystemSocket)
	conn, err := dialUnix(ctx, path)
	if err == nil {
		return conn, nil
	}
	fix := "start it with `systemctl start sandboxd.socket`, or set SANDBOXD_SOCKET"
	if errors.Is(err, os.ErrPermission) {
		fix = "join the socket's group (`usermod -aG sandboxd $USER`) and log in again"
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		err = errno
	}
	return nil, &UnreachableError{Socket: path, Err: err, Fix: fix}
}
