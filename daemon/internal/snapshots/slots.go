package snapshots

import (
	"context"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

const savesPerOwner = 4

// slots makes a burst of saves wait, where it would otherwise run out of budget. A save holds
// its slot for as long as its source likes, so no two owners share any. The zero value is ready for use.
type slots struct {
	mu     sync.Mutex
	owners map[policy.Owner]*ownSlots
}

type ownSlots struct {
	free  *semaphore.Weighted
	users int // holding or waiting
}

func (s *slots) take(ctx context.Context, owner policy.Owner) (release func(), err error) {
	free := s.count(owner, 1)
	if err := free.Acquire(ctx, 1); err != nil {
		s.count(owner, -1)
		return nil, err
	}
	return func() {
		free.Release(1)
		s.count(owner, -1)
	}, nil
}

func (s *slots) count(owner policy.Owner, users int) *semaphore.Weighted {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.owners == nil {
		s.owners = map[policy.Owner]*ownSlots{}
	}
	own := s.owners[owner]
	if own == nil {
		own = &ownSlots{free: semaphore.NewWeighted(savesPerOwner)}
		s.owners[owner] = own
	}
	own.users += users
	if own.users == 0 {
		delete(s.owners, owner)
	}
	return own.free
}
