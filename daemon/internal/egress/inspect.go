package egress

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/sandboxd/sandboxd/containers/link"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

const tlsHandshakeRecord = 0x16

// passage serves a connection that has been let through. ahead has been read from the stream already.
type passage func(stream *link.Stream, ahead []byte)

// admit decides on a connection. One to a host with rules leads to the daemon
// itself, and nothing is dialled until a request has passed.
func (g *Gate) admit(stream *link.Stream, target policy.Target) (passage, error) {
	reach := g.current()
	rule := reach.Rules.For(target)
	if !reach.Allows(target) {
		return nil, g.deny(target, notAllowed)
	}
	if rule == nil {
		if err := g.awaitMemory(stream, connectionBytes); err != nil {
			g.noteOverload(target, err)
			return nil, err
		}
		conn, err := g.dial(g.ctx, target, nil)
		return func(stream *link.Stream, ahead []byte) { g.tunnel(conn, stream, ahead) }, err
	}
	if refusal := rule.RefusePort(target.Port); refusal != "" {
		return nil, g.denyBy(rule, target, refusal)
	}
	if err := g.awaitMemory(stream, connectionBytes+forwarderBytes); err != nil {
		g.noteOverload(target, err)
		return nil, err
	}
	return func(stream *link.Stream, ahead []byte) { g.inspect(rule, target, stream, ahead) }, nil
}

// inspect serves HTTP/1, with or without TLS, in place of a host with rules.
func (g *Gate) inspect(rule *policy.HostRule, target policy.Target, stream *link.Stream, ahead []byte) {
	input := link.PutBack(stream, ahead)
	_ = stream.SetReadDeadline(time.Now().Add(helloTimeout))
	first := make([]byte, 1)
	if _, err := io.ReadFull(input, first); err != nil {
		_ = stream.CloseWrite()
		return
	}
	var conn net.Conn = socket{link.PutBack(input, first)}
	secure := first[0] == tlsHandshakeRecord
	var refusal string
	if secure {
		conn, refusal = g.endTLS(conn, target)
	} else if target.Port == 443 {
		refusal = "needs TLS on port 443"
	}
	if refusal != "" {
		_ = g.denyBy(rule, target, refusal)
		refuse(stream, accessDenied)
		return
	}
	_ = stream.SetReadDeadline(time.Time{})
	forwarder := g.newForwarder(stream)
	defer forwarder.close()
	serveHTTP(stream, conn, func(w http.ResponseWriter, r *http.Request) {
		forwarder.forward(w, r, route{target: target, secure: secure, inspected: true})
	})
}

var errOtherName = errors.New("another server name")

// endTLS completes a handshake as the target, or says why it could not.
func (g *Gate) endTLS(conn net.Conn, target policy.Target) (_ net.Conn, refusal string) {
	signer := g.authority.Load()
	if signer == nil {
		return nil, "has no certificate authority in this sandbox"
	}
	server := tls.Server(conn, &tls.Config{
		NextProtos: []string{"http/1.1", "http/1.0"}, SessionTicketsDisabled: true,
		GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
			if name, _ := policy.NormalizeHost(hello.ServerName); hello.ServerName != "" && name != target.Name {
				return nil, errOtherName
			}
			return signer.certify(target.Name)
		},
	})
	switch err := server.HandshakeContext(g.ctx); {
	case errors.Is(err, errOtherName):
		return nil, "refuses a TLS server name that differs from the host"
	case err != nil:
		return nil, "needs a program that speaks HTTP/1 and trusts $SSL_CERT_FILE, and this TLS handshake failed"
	}
	return server, ""
}
