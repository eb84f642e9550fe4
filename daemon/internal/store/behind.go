package store

import (
	"context"
	"time"
)

// batchDelay is how long a write waits for company. A commit syncs the disk twice.
const batchDelay = 100 * time.Millisecond

// Behind keeps commits off the path of requests.
type Behind struct {
	wake chan struct{}
	stop context.CancelFunc
	done chan struct{}
}

// WriteBehind calls flush soon after each Wake, and again while it fails.
func WriteBehind(flush func() error) *Behind {
	ctx, stop := context.WithCancel(context.Background())
	b := &Behind{wake: make(chan struct{}, 1), stop: stop, done: make(chan struct{})}
	go func() {
		defer close(b.done)
		for delay := batchDelay; ; {
			select {
			case <-ctx.Done():
				return
			case <-b.wake:
			}
			select {
			case <-ctx.Done():
				return
			case <-time.After(delay):
			}
			if delay = batchDelay; flush() != nil {
				delay = time.Second
				b.Wake()
			}
		}
	}()
	return b
}

// Wake says that there is something to write.
func (b *Behind) Wake() {
	select {
	case b.wake <- struct{}{}:
	default:
	}
}

// Stop waits for a flush under way, and starts no other.
func (b *Behind) Stop() {
	b.stop()
	<-b.done
}
