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
func Relay(a, b HalfCloser) { RelayUpTo(ChunkBytes, a, b) }

// RelayUpTo is [Relay] in pieces of up to most bytes.
func RelayUpTo(most int, a, b HalfCloser) {
	closeBoth := func() {
		_ = a.Close()
		_ = b.Close()
	}
	pass := func(to, from HalfCloser) {
		var err error
		if stream, direct := to.(*Stream); direct {
			_, err = stream.SendFrom(from, most)
		} else {
			_, err = CopyUpTo(most, to, from)
		}
		if err != nil || to.CloseWrite() != nil {
			closeBoth()
		}
	}
	var other sync.WaitGroup
	other.Go(func() { pass(a, b) })
	pass(b, a)
	other.Wait()
	closeBoth()
}
