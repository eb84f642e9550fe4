package server

import (
	"context"
	"time"

	"github.com/sandboxd/sandboxd/daemon/internal/gate"
	"golang.org/x/sys/unix"
)

// untilHangUp returns a context that ends with the caller's connection. net/http's
// own stops watching at the first stray byte, and never starts while a body is unread.
func untilHangUp(request context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(request)
	from, _ := ctx.Value(peerKey{}).(peer)
	socket, gone := from.socket, int16(unix.POLLHUP)
	if socket == nil {
		// TCP shows a peer's close only as the end of its data.
		socket, gone = gate.Socket(ctx), unix.POLLHUP|unix.POLLRDHUP
	}
	if socket == nil {
		return ctx, cancel
	}
	var look func()
	look = func() {
		if ctx.Err() != nil {
			return
		}
		state := []unix.PollFd{{Events: gone}}
		_ = socket.Control(func(fd uintptr) {
			state[0].Fd = int32(fd)
			_, _ = unix.Poll(state, 0)
		})
		if state[0].Revents&gone != 0 {
			cancel()
		}
		time.AfterFunc(time.Second, look)
	}
	first := time.AfterFunc(time.Second, look)
	return ctx, func() {
		first.Stop()
		cancel()
	}
}
