package egress

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/sandboxd/sandboxd/containers/link"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

const (
	helloTimeout  = 30 * time.Second
	maxHelloBytes = 64 << 10
	// accessDenied is a fatal TLS alert: the nearest thing to a reason that a TLS client can be given.
	accessDenied = "\x15\x03\x03\x00\x02\x02\x31"
	// internalError is the alert for whatever the policy did not cause.
	internalError = "\x15\x03\x03\x00\x02\x02\x50"
)

// direct serves a connection that a program made to a name's stand-in address.
func (g *Gate) direct(request link.Request, stream *link.Stream) {
	target, err := g.parse(request.Host, request.Port)
	var pass passage
	if err == nil {
		pass, err = g.admit(stream, target)
	}
	switch {
	case err == nil:
		pass(stream, nil)
	case request.Port == 80:
		refuse(stream, plainReply(explain(target, err)))
	case request.Port == 443:
		refuse(stream, alertFor(err))
	}
}

func plainReply(status int, text string) string {
	return fmt.Sprintf("HTTP/1.1 %d %s\r\nContent-Type: text/plain\r\nContent-Length: %d\r\nConnection: close\r\n\r\n%s\n",
		status, http.StatusText(status), len(text)+1, text)
}

func alertFor(err error) string {
	if _, denied := errors.AsType[*denial](err); denied {
		return accessDenied
	}
	return internalError
}

// explain says to the program in the sandbox why it was not connected.
func explain(target policy.Target, err error) (status int, text string) {
	if denied, ok := errors.AsType[*denial](err); ok {
		return http.StatusForbidden, denied.Error()
	}
	status = http.StatusBadGateway
	if isOverload(err) {
		status = http.StatusServiceUnavailable
	}
	return status, fmt.Sprintf("sandboxd could not connect to %s: %v", placeOf(target), err)
}

// refuse sends a last message. It then reads on for a moment, because a close
// with the program's request unread would reset the connection and lose the message.
func refuse(stream *link.Stream, message string) {
	_, _ = io.WriteString(stream, message)
	_ = stream.CloseWrite()
	_ = stream.SetReadDeadline(time.Now().Add(time.Second))
	_, _ = io.CopyN(io.Discard, stream, 1<<20)
}

// tunnel relays between the sandbox and conn, and closes conn. ahead has been read from the stream already.
func (g *Gate) tunnel(conn *outbound, stream *link.Stream, ahead []byte) {
	input := link.PutBack(stream, ahead)
	defer conn.Close()
	defer context.AfterFunc(conn.revoked, func() { _ = stream.Close() })()
	// Many names share one address. Without this check, each allowed one would open the rest.
	if target := conn.target; target.Port == 443 && target.Name != "" {
		var hello bytes.Buffer
		_ = stream.SetReadDeadline(time.Now().Add(helloTimeout))
		name := serverName(stream, io.TeeReader(io.LimitReader(input, maxHelloBytes), &hello))
		_ = stream.SetReadDeadline(time.Time{})
		if hello.Len() == 0 {
			conn.announce() // nothing was sent: a check that the port is open
			_ = stream.CloseWrite()
			return
		}
		if name != target.Name {
			if name == "" {
				_ = g.deny(target, "port 443 needs TLS with that server name")
			} else {
				_ = g.deny(policy.Target{Name: name, Port: 443}, "that TLS server name was sent on a connection to "+target.Name)
			}
			refuse(stream, accessDenied)
			return
		}
		input = link.PutBack(input, hello.Bytes())
	}
	conn.announce()
	link.Relay(conn, input)
}

// eavesdrop lets crypto/tls read a hello, and keeps its answer from the client.
type eavesdrop struct {
	net.Conn
	input io.Reader
}

func (l eavesdrop) Read(p []byte) (int, error) { return l.input.Read(p) }
func (l eavesdrop) Write([]byte) (int, error)  { return 0, io.ErrClosedPipe }

// serverName returns the normalised name in a TLS client's hello, or "".
func serverName(conn net.Conn, input io.Reader) (name string) {
	_ = tls.Server(eavesdrop{conn, input}, &tls.Config{
		GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			name, _ = policy.NormalizeHost(hello.ServerName)
			return nil, io.EOF
		},
	}).Handshake()
	return name
}
