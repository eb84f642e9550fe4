package agent

import (
	"errors"
	"math"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/containers/link"
)

// terminalBacklog is more than a terminal can hold. Unlike a pipe, it cannot
// be asked for all that is on its way.
const terminalBacklog = 256 << 10

// pump moves one of a command's outputs to the link.
type pump struct {
	file    *os.File
	raw     rawIO
	buffers *sync.Pool
	flushed chan struct{}
}

func (a *agent) startPump(file *os.File, kind link.Kind, stream *link.Stream, tty bool) *pump {
	p := &pump{file: file, raw: newRawIO(file), buffers: &a.outputBuffers, flushed: make(chan struct{})}
	send := func(frame []byte) { _ = stream.SendInPlace(kind, frame) } // on failure obey cancels the command
	go func() {
		defer file.Close()
		open := p.forward(send)
		if open {
			_ = file.SetReadDeadline(time.Time{})
			p.flush(send, tty)
		} else {
			a.children.reapAll() // the command has most likely ended, and SIGCHLD takes two more threads to arrive
		}
		close(p.flushed)
		if open {
			// Background processes still hold the other end, and must neither block nor get SIGPIPE.
			p.forward(func([]byte) {})
		}
	}()
	return p
}

// finish returns once all that was written before the command's end has been sent.
func (p *pump) finish() {
	_ = p.file.SetReadDeadline(time.Unix(1, 0)) // fails only if the pump has closed the file
	<-p.flushed
}

// forward runs until the output ends, or until finish interrupts it: then it returns true.
func (p *pump) forward(send func([]byte)) (open bool) {
	for {
		var n int
		waitErr := p.raw.conn.Read(func(fd uintptr) bool {
			var err error
			n, err = p.move(fd, math.MaxInt, send)
			return !errors.Is(err, unix.EAGAIN)
		})
		if waitErr != nil || n == 0 {
			return errors.Is(waitErr, os.ErrDeadlineExceeded)
		}
	}
}

// flush sends what is waiting now, and nothing that a background process adds later.
func (p *pump) flush(send func([]byte), tty bool) {
	_ = p.raw.conn.Control(func(fd uintptr) {
		waiting := terminalBacklog
		if !tty {
			waiting, _ = unix.IoctlGetInt(int(fd), unix.TIOCINQ)
		}
		for n := 1; waiting > 0 && n > 0; waiting -= n {
			n, _ = p.move(fd, waiting, send)
		}
	})
}

// move holds a buffer only while there is data, so an idle command costs no memory.
// It gives send the data behind room for a frame's header.
func (p *pump) move(fd uintptr, most int, send func([]byte)) (int, error) {
	buffer := p.buffers.Get().(*[]byte)
	defer p.buffers.Put(buffer)
	data := (*buffer)[link.HeaderBytes:]
	n, err := rawCall(unix.SYS_READ, fd, data[:min(most, len(data))])
	if n > 0 {
		send((*buffer)[:link.HeaderBytes+n])
	}
	return n, err
}
