package fair

import (
	"context"
	"sync"

	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

// Queue lets a number of callers at something at once. The rest wait in a [Line].
type Queue struct {
	mu      sync.Mutex
	free    int
	waiting Line[chan struct{}]
}

// NewQueue returns a queue with width places.
func NewQueue(width int) *Queue { return &Queue{free: width} }

// Enter waits for a place. The caller must call leave once.
func (q *Queue) Enter(ctx context.Context, owner policy.Owner) (leave func(), err error) {
	q.mu.Lock()
	if q.free > 0 {
		q.free--
		q.mu.Unlock()
		return q.leave, nil
	}
	turn := make(chan struct{})
	q.waiting.Join(owner, turn)
	q.mu.Unlock()

	select {
	case <-turn:
		return q.leave, nil
	case <-ctx.Done():
	}
	q.mu.Lock()
	wasWaiting := q.waiting.Leave(owner, turn)
	q.mu.Unlock()
	if !wasWaiting {
		q.leave() // the turn came at the same moment
	}
	return nil, ctx.Err()
}

func (q *Queue) leave() {
	q.mu.Lock()
	defer q.mu.Unlock()
	passedOn := q.waiting.Serve(func(turn chan struct{}) bool {
		close(turn)
		return true
	})
	if !passedOn {
		q.free++
	}
}
