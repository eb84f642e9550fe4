package link

import "math"

const (
	// roomyBytes is the least memory in which the agent uses its largest buffers.
	roomyBytes = 512 << 20
	// leastWindow is yamux's.
	leastWindow = 256 << 10
	// MaxRelays is how many outbound connections the agent passes on at once. It is above
	// the daemon's cap on them, since some only lead to the proxy, and below MaxAgentStreams.
	MaxRelays = 192
	// MaxWatches is how many watches a sandbox has at once.
	MaxWatches = 16
	// agentStreamBytes is what an operation takes in the agent beside its buffers.
	agentStreamBytes = 32 << 10
)

// Sizes are the agent's buffers, which count against its sandbox's memory. Both ends work them out from that limit.
type Sizes struct {
	// Memory is the sandbox's limit.
	Memory int64
	// Window is how much the daemon may send on a stream before it is read.
	Window int
	// The most that moves in one step, of a file, a connection, a command's output and its input.
	// Each step of input costs a round trip, so where memory allows, only the window bounds it.
	Transfer, Relay, Output, Input int
	// Page is about how many bytes of names a page of a listing holds.
	Page int
	// connections is the memory for connections to ports, and as much again for outbound ones.
	connections int64
	// commands is the memory for their input and output.
	commands int64
}

// SizesFor returns the sizes for a memory limit. One that is not positive stands for plenty.
func SizesFor(memory int64) Sizes {
	if memory <= 0 {
		memory = 1 << 40
	}
	memory = max(memory, 32<<20)
	page := int(min(memory/64, 16<<20))
	if memory >= roomyBytes {
		return Sizes{
			Memory: memory, Window: 2 * transferBytes, Page: page, connections: memory / 5 * 3, commands: memory / 5 * 3,
			Transfer: transferBytes, Relay: ChunkBytes, Output: 64 << 10, Input: math.MaxInt,
		}
	}
	return Sizes{
		Memory: memory, Window: leastWindow, Page: page, connections: (memory - 12<<20) / 4, commands: memory / 8,
		Transfer: int(min(memory/512, transferBytes)), Relay: 32 << 10, Output: 16 << 10, Input: 32 << 10,
	}
}

// bufferFor is the most that yamux's buffer grows to while up to unread bytes wait in it.
func bufferFor(unread int) int64 { return 2*int64(unread) + 16<<10 }

func (s Sizes) connectionBytes() int64 {
	return agentStreamBytes + bufferFor(s.Window) + 2*int64(s.Relay)
}

// Relays is how many outbound connections the agent has room for.
func (s Sizes) Relays() int { return int(min(s.connections/s.connectionBytes(), MaxRelays)) }

// WatchedBytes is about how many bytes of directories' names one watch may hold.
func (s Sizes) WatchedBytes() int { return s.Page / 4 }

func (s Sizes) watchBytes() int64 { return 2*agentStreamBytes + int64(s.WatchedBytes()) }
