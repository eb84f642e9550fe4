package store

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"
)

const (
	// batchDelay is how long a write waits for company. A commit syncs the disk twice.
	batchDelay = 100 * time.Millisecond
	retryDelay = time.Second
)

// Change is a value that waits to be written.
type Change[K cmp.Ordered, V any] struct {
	Key   K
	Value V
}

// Buffer keeps commits off the path of requests. It holds the latest value of
// each key until that is on the disk, and tries again while the disk fails.
// It is safe for concurrent use.
type Buffer[K cmp.Ordered, V any] struct {
	commit func([]*Change[K, V]) error
	wake   chan struct{}
	stop   context.CancelFunc
	done   chan struct{}

	// Those who wait for flushing find their changes in the next commit together.
	flushing sync.Mutex
	mu       sync.Mutex
	pending  map[K]*Change[K, V]
}

// NewBuffer starts a buffer. commit writes a batch, all or none, and its calls never overlap.
// A batch is in the order of its keys, since bbolt takes quadratic time over any other.
func NewBuffer[K cmp.Ordered, V any](commit func([]*Change[K, V]) error) *Buffer[K, V] {
	ctx, stop := context.WithCancel(context.Background())
	b := &Buffer[K, V]{commit: commit, wake: make(chan struct{}, 1), stop: stop, done: make(chan struct{}), pending: map[K]*Change[K, V]{}}
	go b.writeBehind(ctx)
	return b
}

func (b *Buffer[K, V]) writeBehind(ctx context.Context) {
	defer close(b.done)
	delay := batchDelay
	for {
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
		delay = batchDelay
		if b.Flush() != nil {
			delay = retryDelay
			b.wakeWriter()
		}
	}
}

func (b *Buffer[K, V]) wakeWriter() {
	select {
	case b.wake <- struct{}{}:
	default:
	}
}

// Put has a value written soon, and never waits. The caller must not change what the value points to.
func (b *Buffer[K, V]) Put(key K, value V) {
	b.mu.Lock()
	b.pending[key] = &Change[K, V]{key, value}
	b.mu.Unlock()
	b.wakeWriter()
}

// Forget drops a value that has not been written.
func (b *Buffer[K, V]) Forget(key K) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.pending, key)
}

// Len counts the keys that wait.
func (b *Buffer[K, V]) Len() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.pending)
}

// Unwritten returns what waits, in the order of its keys.
func (b *Buffer[K, V]) Unwritten() []*Change[K, V] {
	b.mu.Lock()
	batch := slices.Collect(maps.Values(b.pending))
	b.mu.Unlock()
	slices.SortFunc(batch, func(a, b *Change[K, V]) int { return cmp.Compare(a.Key, b.Key) })
	return batch
}

// Flush returns once every earlier Put is on the disk. Its error is [Unavailable].
func (b *Buffer[K, V]) Flush() error {
	b.flushing.Lock()
	defer b.flushing.Unlock()
	batch := b.Unwritten()
	if len(batch) == 0 {
		return nil
	}
	if err := b.commit(batch); err != nil {
		return Unavailable(err)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, written := range batch {
		if b.pending[written.Key] == written { // else it was put again meanwhile
			delete(b.pending, written.Key)
		}
	}
	return nil
}

// Close writes what waits, and starts no later commit by itself.
func (b *Buffer[K, V]) Close() error {
	b.stop()
	<-b.done
	return b.Flush()
}
