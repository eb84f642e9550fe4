package commands

import (
	"context"
	"sort"
	"sync"

	"github.com/sandboxd/sandboxd/api"
)

const (
	// chunkOverhead is charged for each chunk, or alternating one-byte writes would outgrow the limit.
	chunkOverhead = 64
	mergeBytes    = 32 << 10
)

// Chunk is a piece of output. Offset counts the bytes of both streams before it.
type Chunk struct {
	Stream api.Stream
	Offset int64
	Data   []byte
}

// Backlog is the latest part of a command's output, in the order written, for
// any number of readers to follow.
type Backlog struct {
	limit int

	mu      sync.Mutex
	chunks  []Chunk
	size    int
	end     int64
	closed  bool
	changed chan struct{} // closed and replaced at each change
	// While holding, nothing from the offset held on is dropped: the writer waits.
	holding bool
	held    int64
}

// NewBacklog keeps the last limit bytes, and at most one chunk more.
func NewBacklog(limit int) *Backlog { return &Backlog{limit: limit, changed: make(chan struct{})} }

func (b *Backlog) change(apply func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	apply()
	close(b.changed)
	b.changed = make(chan struct{})
}

// Hold makes the writer wait, and not drop output that Advance has not passed.
func (b *Backlog) Hold() { b.change(func() { b.holding = true }) }

// Advance says that the output before offset has been read.
func (b *Backlog) Advance(offset int64) { b.change(func() { b.held = offset }) }

// Release lets the writer drop what nobody has read.
func (b *Backlog) Release() { b.change(func() { b.holding = false }) }

// Close says that no more output will come.
func (b *Backlog) Close() { b.change(func() { b.closed = true }) }

// Sink is a [Sink].
func (b *Backlog) Sink(stream api.Stream, data []byte) {
	if len(data) == 0 {
		return
	}
	b.change(func() {
		if last := len(b.chunks) - 1; last >= 0 && b.chunks[last].Stream == stream && len(b.chunks[last].Data)+len(data) <= min(mergeBytes, b.limit) {
			b.chunks[last].Data = append(b.chunks[last].Data, data...) // readers hold only what was there before
		} else {
			b.chunks = append(b.chunks, Chunk{stream, b.end, append([]byte(nil), data...)})
			b.size += chunkOverhead
		}
		b.size += len(data)
		b.end += int64(len(data))
	})
	for wait := b.trim(); wait != nil; wait = b.trim() {
		<-wait
	}
}

// trim drops old chunks. If a hold forbids that, it returns what to wait for.
func (b *Backlog) trim() <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	for len(b.chunks) > 1 && b.size-len(b.chunks[0].Data)-chunkOverhead >= b.limit {
		if b.holding && b.chunks[1].Offset > b.held {
			return b.changed
		}
		b.size -= len(b.chunks[0].Data) + chunkOverhead
		b.chunks[0] = Chunk{}
		b.chunks = b.chunks[1:]
	}
	return nil
}

// Read passes the output from offset on to visit, skipping what has been
// dropped. With follow it waits for more, until the backlog is closed.
func (b *Backlog) Read(ctx context.Context, offset int64, follow bool, visit func(Chunk) error) error {
	end := b.written()
	for follow || offset < end {
		chunk, closed, changed := b.at(offset)
		switch {
		case chunk.Data != nil:
			if err := visit(chunk); err != nil {
				return err
			}
			offset = chunk.Offset + int64(len(chunk.Data))
		case closed:
			return nil
		default:
			select {
			case <-changed:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	}
	return nil
}

func (b *Backlog) at(offset int64) (chunk Chunk, closed bool, changed <-chan struct{}) {
	b.mu.Lock()
	defer b.mu.Unlock()
	i := sort.Search(len(b.chunks), func(i int) bool { return b.chunks[i].Offset+int64(len(b.chunks[i].Data)) > offset })
	if i < len(b.chunks) {
		chunk = b.chunks[i]
		skip := max(offset-chunk.Offset, 0)
		chunk.Offset += skip
		chunk.Data = chunk.Data[skip:]
	}
	return chunk, b.closed, b.changed
}

func (b *Backlog) bytes() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.size
}

func (b *Backlog) written() int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.end
}
