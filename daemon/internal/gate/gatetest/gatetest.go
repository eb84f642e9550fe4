// Package gatetest serves transports behind a real gate on loopback, for tests.
package gatetest

import (
	"crypto/sha256"
	"fmt"
	"io"
	"log"
	"net"
	"testing"

	"github.com/sandboxd/sandboxd/daemon/internal/gate"
)

// KeyOf is the text of the key that [Keys] gives a name.
func KeyOf(name string) string { return "secret-of-" + name }

// Keys returns the configuration of those keys. The one named admin is an admin.
func Keys(names ...string) string {
	text := "keys:\n"
	for _, name := range names {
		text += fmt.Sprintf("  %s: {sha256: \"%x\", admin: %t}\n", name, sha256.Sum256([]byte(KeyOf(name))), name == "admin")
	}
	return text
}

// Serve listens until the test ends, and returns the address. The gate's configuration must have a listen.
func Serve(t testing.TB, g *gate.Gate, transports ...gate.Transport) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server := g.Server(log.New(io.Discard, "", 0), transports...)
	go func() { _ = server.Serve(g.Listen(listener)) }()
	t.Cleanup(func() { _ = server.Close() })
	return listener.Addr().String()
}
