package fair

import (
	"context"
	"slices"
	"sync"

	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

// Queue lets a number of callers at something at once. Those who wait take
// turns by user, and within a user by tenant, so that a burst delays the others
// by one turn and not by its whole length.
type Queue struct {
	mu    sync.Mutex
	free  int
	users []*line // whose turn is next comes first
}

// line is a user's tenants, or one tenant's waiters. None is empty.
type line struct {
	owner   policy.Owner
	tenants []*line
	waiters []chan struct{}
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
	user := join(&q.users, owner.User())
	tenant := join(&user.tenants, owner)
	tenant.waiters = append(tenant.waiters, turn)
	q.mu.Unlock()

	select {
	case <-turn:
		return q.leave, nil
	case <-ctx.Done():
	}
	if !q.withdraw(user, tenant, turn) {
		q.leave() // the turn came at the same moment
	}
	return nil, ctx.Err()
}

func join(lines *[]*line, owner policy.Owner) *line {
	for _, l := range *lines {
		if l.owner == owner {
			return l
		}
	}
	l := &line{owner: owner}
	*lines = append(*lines, l)
	return l
}

// withdraw says whether the waiter was still in line.
func (q *Queue) withdraw(user, tenant *line, turn chan struct{}) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	i := slices.Index(tenant.waiters, turn)
	if i < 0 {
		return false
	}
	tenant.waiters = slices.Delete(tenant.waiters, i, i+1)
	q.dropEmpty(user)
	return true
}

func (q *Queue) leave() {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.users) == 0 {
		q.free++
		return
	}
	user := rotate(q.users)
	tenant := rotate(user.tenants)
	close(tenant.waiters[0])
	tenant.waiters = tenant.waiters[1:]
	q.dropEmpty(user)
}

// rotate sends the first line to the back, and returns it.
func rotate(lines []*line) *line {
	first := lines[0]
	copy(lines, lines[1:])
	lines[len(lines)-1] = first
	return first
}

func (q *Queue) dropEmpty(user *line) {
	user.tenants = slices.DeleteFunc(user.tenants, func(tenant *line) bool { return len(tenant.waiters) == 0 })
	q.users = slices.DeleteFunc(q.users, func(user *line) bool { return len(user.tenants) == 0 })
}
