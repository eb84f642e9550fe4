// Package web starts servers on loopback for sandboxes to reach, and makes the
// certificates and packages that they serve. It is not a public API.
//
// A profile reaches a server through its `hosts` and a CIDR:
//
//	network: {allow: [pkg.test, ADDRESS/32], hosts: {pkg.test: ADDRESS}}
package web

import (
	"crypto/tls"
	"io"
	"log"
	"math/rand/v2"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/sandboxd/sandboxd/integration/rig"
)

// Address returns one of millions of loopback addresses, so that tests can hold the same port side by side.
func Address() netip.Addr {
	return netip.AddrFrom4([4]byte{127, byte(128 + rand.N(127)), byte(rand.N(256)), byte(1 + rand.N(254))})
}

// Site is an HTTP server that remembers what it was asked.
type Site struct {
	Address netip.Addr

	t        testing.TB
	server   *http.Server
	mu       sync.Mutex
	requests []string
}

// NewSite returns a site with an address of its own, on no port yet. It stops when the test ends.
func NewSite(t testing.TB, handler http.Handler) *Site {
	s := &Site{Address: Address(), t: t}
	s.server = &http.Server{ErrorLog: log.New(io.Discard, "", 0), Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		s.requests = append(s.requests, r.Method+" "+r.Host+r.RequestURI)
		s.mu.Unlock()
		handler.ServeHTTP(w, r)
	})}
	t.Cleanup(func() { _ = s.server.Close() })
	return s
}

// HTTP serves on a port, or with 0 on a free one, and returns it. A port below
// 1024 skips the test unless that runs as root.
func (s *Site) HTTP(port uint16) uint16 {
	s.t.Helper()
	listener, port := listen(s.t, s.Address, port)
	go func() { _ = s.server.Serve(listener) }()
	return port
}

// HTTPS is HTTP under TLS.
func (s *Site) HTTPS(port uint16, certificate tls.Certificate) uint16 {
	s.t.Helper()
	listener, port := listen(s.t, s.Address, port)
	go func() {
		_ = s.server.Serve(tls.NewListener(listener, &tls.Config{Certificates: []tls.Certificate{certificate}}))
	}()
	return port
}

// Requests returns each request so far, as in "GET pkg.test/path?query".
func (s *Site) Requests() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

func listen(t testing.TB, address netip.Addr, port uint16) (net.Listener, uint16) {
	t.Helper()
	if port != 0 && port < 1024 {
		rig.NeedRoot(t)
	}
	listener, err := net.Listen("tcp4", netip.AddrPortFrom(address, port).String())
	rig.Check(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	return listener, listener.Addr().(*net.TCPAddr).AddrPort().Port()
}

// Greeting is what an Echo says first, as the servers of SSH and SMTP do.
const Greeting = "hello\n"

// Echo is a TCP server that sends Greeting, and then all that it receives.
type Echo struct {
	Port uint16
	// Accepted counts its connections so far, and Open those that have not ended.
	Accepted, Open atomic.Int64
}

// NewEcho starts an Echo on a free port. It stops when the test ends.
func NewEcho(t testing.TB, address netip.Addr) *Echo {
	t.Helper()
	listener, port := listen(t, address, 0)
	echo := &Echo{Port: port}
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			echo.Accepted.Add(1)
			echo.Open.Add(1)
			go func() {
				defer echo.Open.Add(-1)
				defer conn.Close()
				_, _ = io.WriteString(conn, Greeting)
				_, _ = io.Copy(conn, conn)
			}()
		}
	}()
	return echo
}
