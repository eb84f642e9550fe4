// Package gate is the listener on the network, and what its transports share. It ends TLS, keeps a
// connection cheap until a key has been checked, turns a key into a principal, and closes a
// key's connections when the key is removed.
package gate

import (
	"crypto/tls"
	"errors"
	"log"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/sandboxd/sandboxd/daemon/internal/config"
	"github.com/sandboxd/sandboxd/daemon/internal/fair"
)

// Transport is a protocol on the listener. It must call [Gate.Admit] or [Gate.AdmitVisitor] for each request before it
// does any work. Until then the connection is a stranger's, and closes after the reply or within seconds.
type Transport interface {
	// Takes says, by a request's host or path, whether it is this protocol's.
	Takes(*http.Request) bool
	http.Handler
}

// Gate is safe for concurrent use.
type Gate struct {
	config func() *config.Config
	budget *fair.Budget
	tls    *tls.Config
	// patience is how long a stranger is kept.
	patience time.Duration

	mu        sync.Mutex
	strangers strangers
	admitted  map[*conn]struct{}
	held      map[share]int
}

// New returns a gate that reads the keys and the certificate anew for each use.
func New(config func() *config.Config, budget *fair.Budget) *Gate {
	g := &Gate{config: config, budget: budget, patience: strangerPatience, admitted: map[*conn]struct{}{}, held: map[share]int{}}
	// Only HTTP/1.1: a tether, a hang-up and a removed key each go by a request's own connection.
	g.tls = &tls.Config{
		MinVersion: tls.VersionTLS12, NextProtos: []string{"http/1.1"},
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return config().Listen.Certificate, nil },
	}
	return g
}

// Server gives each request to the first transport that takes it. Serve it on what [Gate.Listen] returns.
func (g *Gate) Server(errorLog *log.Logger, transports ...Transport) *http.Server {
	route := func(w http.ResponseWriter, r *http.Request) {
		connOf(r.Context()).begin(w)
		for _, transport := range transports {
			if transport.Takes(r) {
				transport.ServeHTTP(w, r)
				return
			}
		}
		http.NotFound(w, r)
	}
	return &http.Server{
		Handler: http.HandlerFunc(route), ConnContext: withConn, ConnState: noteState,
		ReadHeaderTimeout: g.patience, MaxHeaderBytes: maxHeadBytes, ErrorLog: errorLog,
		DisableGeneralOptionsHandler: true,
	}
}

// Listen wraps a TCP listener.
func (g *Gate) Listen(inner net.Listener) net.Listener { return listener{inner, g} }

type listener struct {
	net.Listener
	gate *Gate
}

func (l listener) Accept() (net.Conn, error) {
	accepted, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	socket, isTCP := accepted.(*net.TCPConn)
	if !isTCP {
		return nil, errors.Join(errors.New("the listener is not TCP"), accepted.Close())
	}
	return l.gate.open(socket), nil
}

// Connections counts those that are open, by whether a request of theirs has been admitted.
func (g *Gate) Connections() (strangers, admitted int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.strangers.count, len(g.admitted)
}
