package fair

import (
	"context"
	"sync"

	"golang.org/x/sync/semaphore"
)

// Slots lets a number of callers at each key at once, and makes the rest wait. No two keys
// share any, so a holder may keep its slot for as long as it likes.
type Slots[K comparable] struct {
	width int64
	mu    sync.Mutex
	keys  map[K]*ownSlots
}

type ownSlots struct {
	free  *semaphore.Weighted
	users int // holding or waiting
}

// NewSlots returns slots with width places for each key.
func NewSlots[K comparable](width int64) *Slots[K] {
	return &Slots[K]{width: width, keys: map[K]*ownSlots{}}
}

// Take waits for a slot. The caller must call release once.
func (s *Slots[K]) Take(ctx context.Context, key K) (release func(), err error) {
	free := s.count(key, 1)
	if err := free.Acquire(ctx, 1); err != nil {
		s.count(key, -1)
		return nil, err
	}
	return func() {
		free.Release(1)
		s.count(key, -1)
	}, nil
}

// InUse is the number of keys that are held or waited for.
func (s *Slots[K]) InUse() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.keys)
}

func (s *Slots[K]) count(key K, users int) *semaphore.Weighted {
	s.mu.Lock()
	defer s.mu.Unlock()
	own := s.keys[key]
	if own == nil {
		own = &ownSlots{free: semaphore.NewWeighted(s.width)}
		s.keys[key] = own
	}
	own.users += users
	if own.users == 0 {
		delete(s.keys, key)
	}
	return own.free
}
