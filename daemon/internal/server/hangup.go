package server

import (
	"context"
	"time"

	"golang.org/x/sys/unix"
)

// untilHangUp returns a context that ends with the caller's connection. net/http's
// own stops watching at the first stray byte, and never starts while a body is unread.
func untilHangUp(request context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(request)
	from, _ := ctx.Value(peerKey{}).(peer)
	if from.socket == nil {
		return ctx, cancel
	}
	var look func()
	look = func() {
		if ctx.Err() != nil {
			return
		}
		state := []unix.PollFd{{}}
		_ = from.socket.Control(func(fd uintptr) {
			state[0].Fd = int32(fd)
			_, _ = unix.Poll(state, 0)
		})
		if state[0].Revents&unix.POLLHUP != 0 {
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
