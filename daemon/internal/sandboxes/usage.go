package sandboxes

import (
	"context"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers/link"
)

// usagePatience keeps one stuck sandbox from holding up a listing.
const usagePatience = time.Second

// usageQuery is one question to a container, whose answer serves all who ask meanwhile.
// So a container that is stuck holds one stream, and once it is late it makes nobody wait.
type usageQuery struct {
	due      time.Time
	answered chan struct{}
	usage    *link.Usage // set before answered is closed; nil if there was no answer
}

// Usage returns what a running sandbox uses, and the limits that it has hit. It returns nil if no answer comes in time.
func (s *Sandbox) Usage(ctx context.Context) *link.Usage { return s.askUsage().await(ctx) }

func (q *usageQuery) await(ctx context.Context) *link.Usage {
	if q == nil {
		return nil
	}
	select {
	case <-q.answered:
	case <-time.After(time.Until(q.due)):
	case <-ctx.Done():
	}
	if !isClosed(q.answered) {
		return nil
	}
	return q.usage
}

// askUsage returns nil unless the sandbox is running, and not paused.
func (s *Sandbox) askUsage() *usageQuery {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.record.State != api.StateRunning || s.record.Paused {
		return nil
	}
	if s.usage != nil && !isClosed(s.usage.answered) {
		return s.usage
	}
	query := &usageQuery{due: time.Now().Add(usagePatience), answered: make(chan struct{})}
	s.usage = query
	instance := s.machine.instance
	disk := s.disk
	go func() { // the engine bounds the call
		defer close(query.answered)
		usage, err := instance.Usage(s.ctx)
		if err != nil {
			return
		}
		usage.DiskBytes = 0 // that is not the agent's to say
		if disk != nil {
			usage.DiskBytes = disk.UsedBytes()
		}
		query.usage = &usage
	}()
	return query
}

// DescribeLive is Describe with the sandbox's usage, if it gives that in time.
func (s *Sandbox) DescribeLive(ctx context.Context) api.Sandbox {
	s.refreshDisk(ctx)
	usage := s.Usage(ctx)
	sandbox := s.Describe()
	if usage != nil {
		sandbox.Usage = &usage.SandboxUsage
	}
	return sandbox
}

func (s *Sandbox) refreshDisk(ctx context.Context) {
	s.mu.Lock()
	disk := s.disk
	s.mu.Unlock()
	if disk == nil || s.ctx.Err() != nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, usagePatience)
	defer cancel()
	disk.Refresh(ctx)
}
