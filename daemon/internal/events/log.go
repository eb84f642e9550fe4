// Package events is the durable, bounded log of what happened.
package events

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"sync"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/fair"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
	"github.com/sandboxd/sandboxd/daemon/internal/store"
)

const (
	version = "1"
	bucket  = "events" // the sequence number, big-endian → api.Event

	// At each cap, whoever holds most loses their oldest.
	maxStored = 200_000
	maxBytes  = 512 << 20
	// Past these, while the disk fails or lags, events are counted and dropped.
	maxPending      = 20_000
	maxPendingBytes = 64 << 20

	// A batch that is read ends at whichever of these it reaches first.
	readBatch      = 256
	readBatchBytes = 256 << 10
	// maxEventBytes bounds the data of one event.
	maxEventBytes = 256 << 10
)

// ReadBytes is the most memory that one call of [Log.Read] holds: a batch, and as much again for the caller to encode it.
const ReadBytes = 2 * (readBatchBytes + maxEventBytes)

// Subject is whose event it is.
type Subject struct {
	UID       uint32
	Key       string
	Tenant    string
	SandboxID string
}

// Owner is whom the event counts against.
func (s Subject) Owner() policy.Owner { return policy.Owner{UID: s.UID, Key: s.Key, Tenant: s.Tenant} }

// About returns the subject for an owner, and one of its sandboxes or "".
func About(owner policy.Owner, sandboxID string) Subject {
	return Subject{UID: owner.UID, Key: owner.Key, Tenant: owner.Tenant, SandboxID: sandboxID}
}

// Entry is an event that has yet to be numbered and written.
type Entry struct {
	Subject
	Time time.Time
	Type api.EventType
	Data any
}

// Log is safe for concurrent use.
type Log struct {
	db      *bolt.DB
	stored  *stored
	pending *store.Buffer[uint64, Entry] // by the order of emitting
	observe func(Entry)
	// observed is the last entry that has been through observe. Only commits use it.
	observed uint64

	mu        sync.Mutex
	window    *window // nil until there is something to fold
	windowEnd *time.Timer
	emitted   uint64
	waiting   fair.Holdings[uint64] // whose the pending entries are
	dropped   int64
	grown     chan struct{} // closed and replaced after each commit
}

// Open opens the log at path. observe sees each entry that is not dropped once,
// in order and off the emitter's path, whether or not it can be written.
func Open(path string, observe func(Entry)) (*Log, error) {
	db, err := store.Open(path, version, bucket)
	if err != nil {
		return nil, err
	}
	l := &Log{db: db, stored: &stored{db: db, limit: fair.Amount{Items: maxStored, Bytes: maxBytes}}, observe: observe, grown: make(chan struct{})}
	l.pending = store.NewBuffer(l.commit)
	return l, nil
}

// Close writes what is pending or folded.
func (l *Log) Close() error {
	l.endWindow()
	return errors.Join(l.pending.Close(), l.db.Close())
}

// Emit queues an event and never waits. data must not be changed afterwards.
// Repeats of [Egress] and [Refused] are folded.
func (l *Log) Emit(subject Subject, eventType api.EventType, data any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if repeatable, ok := data.(foldable); ok {
		l.fold(subject, eventType, repeatable)
		return
	}
	// Whoever reads up to an ending should find what came before it.
	if l.window != nil && eventType == api.EventCommandEnded {
		l.window.hasten(subject)
	}
	if l.window != nil && eventType == api.EventSandboxCleanup {
		l.window.settle(subject)
	}
	l.queue(subject, eventType, data)
}

// fold needs l.mu.
func (l *Log) fold(subject Subject, eventType api.EventType, data foldable) {
	if l.window == nil {
		l.window = newWindow(l.queue)
		l.windowEnd = time.AfterFunc(foldWindow, l.endWindow)
	}
	l.window.add(subject, eventType, data)
}

func (l *Log) endWindow() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.window == nil {
		return
	}
	l.windowEnd.Stop()
	l.window.end()
	l.window = nil
}

// queue needs l.mu.
func (l *Log) queue(subject Subject, eventType api.EventType, data any) {
	l.put(subject, eventType, data)
	l.waiting.Add(subject.Owner(), l.emitted, fair.SizeOf(data))
	for _, key := range l.waiting.Evict(fair.Amount{Items: maxPending, Bytes: maxPendingBytes}) {
		l.pending.Forget(key)
		l.dropped++
	}
}

// put needs l.mu. What it puts is never dropped, unless l.waiting is told of it.
func (l *Log) put(subject Subject, eventType api.EventType, data any) {
	l.emitted++
	l.pending.Put(l.emitted, Entry{subject, time.Now().UTC(), eventType, data})
}

// Flush returns once every earlier event is on the disk, but for repeats that are being folded.
func (l *Log) Flush() error { return l.pending.Flush() }

func (l *Log) commit(batch []*store.Change[uint64, Entry]) error {
	for _, change := range batch {
		if change.Key > l.observed {
			l.observe(change.Value)
			l.observed = change.Key
		}
	}
	if err := l.stored.append(batch); err != nil {
		return err
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	close(l.grown)
	l.grown = make(chan struct{})
	for _, change := range batch {
		if change.Value.Type != api.EventsDropped && !removeEarliest(&l.waiting, change.Value.Owner(), change.Key) {
			l.dropped-- // it was evicted while it was being written
		}
	}
	if l.dropped > 0 {
		l.put(Subject{UID: uint32(os.Getuid())}, api.EventsDropped, Dropped{l.dropped})
		l.dropped = 0
	}
	return nil
}

// Prune deletes the events from before the cutoff, and those past the caps.
func (l *Log) Prune(cutoff time.Time) error { return l.stored.prune(cutoff) }

// Read passes the events after since to visit, in batches, until it returns an
// error. With follow it then waits for more until ctx ends.
func (l *Log) Read(ctx context.Context, since uint64, follow bool, visit func([]api.Event) error) error {
	_ = l.Flush() // on a full disk, what was written is still worth reading
	for ctx.Err() == nil {
		l.mu.Lock()
		grown := l.grown
		l.mu.Unlock()
		batch, err := l.after(since)
		switch {
		case err != nil:
			return store.Unavailable(err)
		case len(batch) > 0:
			// Outside the transaction: a slow reader must not keep the file from growing.
			if err := visit(batch); err != nil {
				return err
			}
			since = batch[len(batch)-1].Seq
		case !follow:
			return nil
		default:
			select {
			case <-grown:
			case <-ctx.Done():
			}
		}
	}
	return ctx.Err()
}

func (l *Log) after(seq uint64) (batch []api.Event, err error) {
	err = l.db.View(func(tx *bolt.Tx) error {
		cursor := tx.Bucket([]byte(bucket)).Cursor()
		size := 0
		for key, stored := cursor.Seek(append(seqKey(seq), 0)); key != nil && len(batch) < readBatch && size < readBatchBytes; key, stored = cursor.Next() {
			size += len(stored)
			var event api.Event
			if err := json.Unmarshal(stored, &event); err != nil {
				return err
			}
			batch = append(batch, event)
		}
		return nil
	})
	return batch, err
}
