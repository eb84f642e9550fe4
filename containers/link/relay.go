package link

import (
	"io"
	"sync"
)

// HalfCloser is as much of a [Conn] as a relay needs.
type HalfCloser interface {
	io.ReadWriteCloser
	CloseWrite() error
}

// Relay copies both ways until both directions have ended or one fails, and
// then closes both connections.
func Relay(a, b HalfCloser) {
	closeBoth := func() {
		_ = a.Close()
		_ = b.Close()
	}
	pass := func(to, from HalfCloser) {
		if _, err := copyUpTo(ChunkBytes, to, from); err != nil || to.CloseWrite() != nil {
			closeBoth()
		}
	}
	var other sync.WaitGroup
	other.Go(func() { pass(a, b) })
	pass(b, a)
	other.Wait()
	closeBoth()
}
