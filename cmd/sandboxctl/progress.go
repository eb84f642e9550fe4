package main

import (
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sandboxd/sandboxd/cmd/sandboxctl/internal/display"
)

const progressInterval = 200 * time.Millisecond

// withProgress runs transfer on source. While that lasts, a line on stderr
// counts the bytes, if stderr is a terminal. A total of zero is unknown.
func withProgress[T any](stderr io.Writer, source io.Reader, total int64, transfer func(io.Reader) (T, error)) (T, error) {
	if !display.IsTerminal(stderr) {
		return transfer(source)
	}
	counted, done := &countingReader{source: source}, make(chan struct{})
	var drawing sync.WaitGroup
	defer drawing.Wait()
	defer close(done)
	drawing.Go(func() {
		const wipe = "\r\x1b[K"
		defer fmt.Fprint(stderr, wipe)
		for began, ticks := time.Now(), time.Tick(progressInterval); ; {
			select {
			case <-done:
				return
			case <-ticks:
				fmt.Fprint(stderr, wipe+progressText(counted.bytes.Load(), total, time.Since(began)))
			}
		}
	})
	return transfer(counted)
}

func progressText(bytes, total int64, elapsed time.Duration) string {
	text := "Copied " + display.Size(bytes)
	if total > 0 {
		text += fmt.Sprintf(" of %s (%d%%)", display.Size(total), min(100*bytes/total, 100))
	}
	return text + " at " + display.Size(int64(float64(bytes)/elapsed.Seconds())) + "/s"
}

type countingReader struct {
	source io.Reader
	bytes  atomic.Int64
}

func (c *countingReader) Read(p []byte) (int, error) {
	n, err := c.source.Read(p)
	c.bytes.Add(int64(n))
	return n, err
}
