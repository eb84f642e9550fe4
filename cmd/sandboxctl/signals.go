package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/sandboxd/sandboxd/cmd/sandboxctl/internal/exit"
)

// signalGrace is how long work may take to tidy up. It can be stuck in a write that no context ends.
const signalGrace = time.Second

// untilSignalled returns work's status. A signal cancels work, and then ends
// this process by that same signal, so that a calling shell stops its loop too.
func untilSignalled(work func(context.Context) int) int {
	signals := make(chan os.Signal, 1)
	for _, ending := range []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP} {
		if !signal.Ignored(ending) { // as under nohup
			signal.Notify(signals, ending)
		}
	}
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	done := make(chan int, 1)
	go func() { done <- work(ctx) }()

	select {
	case status := <-done:
		return status
	case received := <-signals:
		signal.Reset(received)
		cancel()
		select {
		case <-done:
		case <-time.After(signalGrace):
		}
		number := received.(syscall.Signal)
		_ = syscall.Kill(os.Getpid(), number)
		time.Sleep(signalGrace) // another thread may be the one to take it
		return exit.SignalBase + int(number)
	}
}
