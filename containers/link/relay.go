package link

import (
	"errors"
	"io"
	"sync"
)

// HalfCloser is a connection whose two directions end apart.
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
		if err := copyAdaptively(to, from); err != nil || to.CloseWrite() != nil {
			closeBoth()
		}
	}
	var other sync.WaitGroup
	other.Go(func() { pass(a, b) })
	pass(b, a)
	other.Wait()
	closeBoth()
}

// copyAdaptively grows its buffer with the traffic: most connections carry
// little, and a download wants whole frames.
func copyAdaptively(to io.Writer, from io.Reader) error {
	buffer := make([]byte, 8<<10)
	for {
		n, err := from.Read(buffer)
		if n > 0 {
			if _, err := to.Write(buffer[:n]); err != nil {
				return err
			}
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if n == len(buffer) && n < ChunkBytes {
			buffer = make([]byte, 4*n)
		}
	}
}
