package link

import (
	"context"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/sandboxd/sandboxd/api"
)

// The agent's buffers count against its sandbox's memory, and once a stream is
// open, it cannot keep the daemon from filling them. So the daemon starts an
// operation only when there is room for the most that it can take.

// room is that memory, in pools, so that work of one kind never keeps out another.
type room struct {
	Sizes
	// requests are commands on their way in.
	requests, commands, transfers, ports, watches pool
}

type pool struct {
	free     *semaphore.Weighted
	bytes    int64
	what     string
	patience time.Duration
}

func newPool(bytes int64, what string, patience time.Duration) pool {
	return pool{semaphore.NewWeighted(bytes), bytes, what, patience}
}

func newRoom(sizes Sizes) *room {
	return &room{
		Sizes: sizes,
		// A request is there three times over: encoded, decoded, and where the command reads it.
		requests:  newPool(sizes.Memory/10, "large commands", Patience),
		commands:  newPool(sizes.commands, "commands", Patience),
		transfers: newPool(sizes.Memory/8, "transfers and listings", stall),
		ports:     newPool(sizes.connections, "connections to its ports", Patience),
		watches:   newPool(MaxWatches*sizes.watchBytes(), "watches", time.Second),
	}
}

// need is a part of a pool. The zero need is always met.
type need struct {
	pool  *pool
	bytes int64
}

// archiveBytes is what tar takes to pack or unpack, beside the stream.
const archiveBytes = 512 << 10

func (r *room) needOf(request Request) need {
	switch request.Op {
	case OpExec:
		bytes := agentStreamBytes + 2*int64(r.Output)
		if request.Exec.Stdin || request.Exec.TTY != nil {
			bytes += agentStreamBytes + bufferFor(min(r.Input, r.Window))
		}
		return need{&r.commands, bytes}
	case OpRead:
		return need{&r.transfers, agentStreamBytes + int64(r.Transfer)}
	case OpWrite:
		return need{&r.transfers, agentStreamBytes + bufferFor(r.Window) + int64(r.Transfer)}
	case OpPack:
		return need{&r.transfers, archiveBytes}
	case OpMove:
		if request.Copy {
			return need{&r.transfers, 2 * archiveBytes}
		}
	case OpWatch:
		return need{&r.watches, r.watchBytes()}
	case OpUnpack, OpRestore:
		return need{&r.transfers, archiveBytes + bufferFor(r.Window)}
	case OpList, OpGlob:
		return need{&r.transfers, 2*int64(r.Page) + MaxReplyBytes}
	case OpDial:
		return need{&r.ports, r.connectionBytes()}
	}
	return need{}
}

// await takes what is needed, in turn, or refuses once the pool's patience has run out.
func (c *Client) await(ctx context.Context, n need) (giveBack func(), err error) {
	if n.pool == nil {
		return func() {}, nil
	}
	giveBack = func() { n.pool.free.Release(n.bytes) }
	if n.pool.free.TryAcquire(n.bytes) {
		return giveBack, nil
	}
	waiting, stop := c.clock.WithTimeout(ctx, n.pool.patience)
	defer stop()
	go func() {
		select {
		case <-c.Done():
			stop()
		case <-waiting.Done():
		}
	}()
	switch {
	case n.pool.free.Acquire(waiting, n.bytes) == nil:
		return giveBack, nil
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case c.mux.IsClosed():
		return nil, ErrClosed
	}
	return nil, api.Errorf(api.CodeQuotaExceeded,
		"the sandbox's %d MiB of memory had no room for more %s within %s; let some end, or create the sandbox with more memory",
		c.room.Load().Memory>>20, n.pool.what, n.pool.patience)
}

// tooLarge refuses a command that could never fit.
func (r *room) tooLarge(encodedBytes int64) error {
	// A script travels as base64.
	size, limit := encodedBytes/4*3, r.requests.bytes/4*3
	problem := api.Errorf(api.CodeTooLarge,
		"the command and its environment take about %d bytes, and a sandbox with %d MiB of memory has room for %d; "+
			"upload the script as a file and run that, or create the sandbox with more memory", size, r.Memory>>20, limit)
	problem.SizeBytes, problem.LimitBytes = size, limit
	return problem
}
