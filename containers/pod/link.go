// Package pod is what the daemon and the agent must agree on in a pod: how the agent
// gets there, and how the two find each other. It is not a public API.
package pod

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"time"
)

// The daemon dials, so that a pod needs no way out. It is then TLS's server all the same: the agent
// needs no certificate, knows the daemon's by its hash, and answers with a token of that one pod.

const (
	// Port is where the agent waits for the daemon. It lies above the ephemeral range.
	Port = 61079
	// PinVariable gives the agent the daemon's [Key.Pin].
	PinVariable = "SANDBOXD_LINK_PIN"
	// TokenVariable gives it its own token.
	TokenVariable = "SANDBOXD_LINK_TOKEN"

	handshakePatience = 10 * time.Second
	// maxStrangers is how many connections may be proving themselves at once.
	maxStrangers = 16
)

// Key is one daemon's, from its start to its end. It is never stored.
type Key struct{ certificate tls.Certificate }

// NewKey makes one.
func NewKey() (Key, error) {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return Key{}, err
	}
	template := new(x509.Certificate)
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	return Key{tls.Certificate{Certificate: [][]byte{der}, PrivateKey: private}}, err
}

// Pin is what an agent knows the key by. It is no secret.
func (k Key) Pin() string { return pinOf(k.certificate.Certificate[0]) }

func pinOf(certificate []byte) string { return fmt.Sprintf("%x", sha256.Sum256(certificate)) }

// Open proves the key to the agent that conn leads to, and fails unless that has the token. It closes conn if it fails.
func (k Key) Open(ctx context.Context, conn net.Conn, token string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, handshakePatience)
	defer cancel()
	keepOpen := context.AfterFunc(ctx, func() { _ = conn.Close() })
	secured := tls.Server(conn, &tls.Config{
		MinVersion: tls.VersionTLS13, Certificates: []tls.Certificate{k.certificate}, SessionTicketsDisabled: true, DynamicRecordSizingDisabled: true,
	})
	given := make([]byte, len(token))
	if _, err := io.ReadFull(secured, given); err != nil {
		return nil, err
	}
	if subtle.ConstantTimeCompare(given, []byte(token)) != 1 {
		return nil, errors.New("it is not this pod's agent")
	}
	if !keepOpen() {
		return nil, ctx.Err()
	}
	return abrupt{secured}, nil
}

// abrupt closes with no farewell, which could wait for a peer that has gone.
type abrupt struct{ *tls.Conn }

func (a abrupt) Close() error { return a.NetConn().Close() }

// Accept returns the first connection whose peer has the pinned key. It then closes the listener, as it does when ctx ends.
func Accept(ctx context.Context, listener net.Listener, pin, token string) (net.Conn, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer listener.Close()
	proven := make(chan net.Conn)
	go admit(ctx, listener, pin, proven)
	select {
	case conn := <-proven:
		_, err := io.WriteString(conn, token)
		return conn, err
	case <-ctx.Done():
		return nil, errors.New("no daemon has connected")
	}
}

func admit(ctx context.Context, listener net.Listener, pin string, proven chan<- net.Conn) {
	strangers := make(chan struct{}, maxStrangers)
	for {
		strangers <- struct{}{}
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			defer func() { <-strangers }()
			secured, err := challenge(ctx, conn, pin)
			if err != nil {
				_ = conn.Close()
				return
			}
			select {
			case proven <- secured:
			case <-ctx.Done():
				_ = conn.Close()
			}
		}()
	}
}

func challenge(ctx context.Context, conn net.Conn, pin string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, handshakePatience)
	defer cancel()
	secured := tls.Client(conn, &tls.Config{
		MinVersion: tls.VersionTLS13, DynamicRecordSizingDisabled: true,
		// The pin stands in for an authority. TLS still checks that the peer has the certificate's key.
		InsecureSkipVerify: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			if pinOf(state.PeerCertificates[0].Raw) != pin {
				return errors.New("it is not this pod's daemon")
			}
			return nil
		},
	})
	return abrupt{secured}, secured.HandshakeContext(ctx)
}
