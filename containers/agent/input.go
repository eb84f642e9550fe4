package agent

import (
	"errors"
	"io"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers/link"
)

// bulkBytes is how much of one request a command must have read before its pipe is widened.
const bulkBytes = 8 << 20

// ctrlD stands for the end of the input on a terminal, which has none of its own.
const ctrlD = 4

// input copies a request's data to a command's standard input.
func (a *agent) input(request link.Request, stream *link.Stream) error {
	closed := api.Errorf(api.CodeConflict, "the process has ended, or its standard input is closed")
	process := a.children.find(request.Number)
	if process == nil || process.stdio.stdin == nil {
		return closed
	}
	process.input.Lock()
	defer process.input.Unlock()
	stdin := newRawIO(process.stdio.stdin)
	err := a.feed(stdin, stream)
	if err == nil && request.Close {
		if process.stdio.tty {
			if err := a.checkTerminalsEnd(); err != nil {
				return err
			}
			_, err = stdin.Write([]byte{ctrlD})
		} else {
			_ = process.stdio.stdin.Close()
		}
	}
	if err != nil && !errors.Is(err, link.ErrClosed) {
		return closed
	}
	return err
}

func (a *agent) checkTerminalsEnd() error {
	var ends bool
	a.threads.gate.do(func() { ends = a.kernel.terminalsEnd() })
	if !ends {
		return api.Errorf(api.CodeInvalidRequest, "close: this release of gVisor cannot end a terminal's input; use no terminal, or a release of 2024 or later")
	}
	return nil
}

// feed widens the pipe for a large input, since each time that it runs full or empty costs a wake-up.
// That is only for as long as it takes: the kernel shares out pipes' pages by user, and all sandboxes have one.
func (a *agent) feed(stdin rawIO, stream *link.Stream) error {
	copied, err := link.CopyUpTo(a.sizes.Output, stdin, io.LimitReader(stream, bulkBytes))
	if err != nil || copied < bulkBytes {
		return err
	}
	resize := func(bytes int) {
		// A terminal has no size, and a pipe may be refused its new one.
		_ = stdin.conn.Control(func(fd uintptr) { _, _, _ = unix.RawSyscall(unix.SYS_FCNTL, fd, unix.F_SETPIPE_SZ, uintptr(bytes)) })
	}
	const usualPipeBytes = 64 << 10
	resize(max(a.sizes.Transfer, usualPipeBytes))
	defer resize(usualPipeBytes)
	_, err = link.CopyUpTo(a.sizes.Output, stdin, stream)
	return err
}
