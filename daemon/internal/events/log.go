// Package events is the durable, bounded log of what happened.
package events

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"os"
	"slices"
	"sync"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/store"
)

const (
	version = "1"
	bucket  = "events" // the sequence number, big-endian → api.Event

	maxBytes   = 512 << 20
	maxStored  = 200_000
	maxPending = 20_000 // past this, while the disk fails or lags, events are counted and dropped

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
	Tenant    string
	SandboxID string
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
	db       *bolt.DB
	pending  *store.Buffer[uint64, Entry] // by the order of emitting
	observe  func(Entry)
	maxBytes int64
	// observed is the last entry that has been through observe. Only commits use it.
	observed uint64

	mu      sync.Mutex
	emitted uint64
	dropped int64
	grown   chan struct{} // closed and replaced after each commit
}

// Open opens the log at path. observe sees each entry once, in order and off
// the emitter's path, whether or not it can be written.
func Open(path string, observe func(Entry)) (*Log, error) {
	db, err := store.Open(path, version, bucket)
	if err != nil {
		return nil, err
	}
	l := &Log{db: db, observe: observe, maxBytes: maxBytes, grown: make(chan struct{})}
	l.pending = store.NewBuffer(l.commit)
	return l, nil
}

// Close writes what is pending.
func (l *Log) Close() error { return errors.Join(l.pending.Close(), l.db.Close()) }

// Emit queues an event and never waits. data must not be changed afterwards.
func (l *Log) Emit(subject Subject, eventType api.EventType, data any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.pending.Len() >= maxPending {
		l.dropped++
		return
	}
	l.queue(subject, eventType, data)
}

// queue needs l.mu.
func (l *Log) queue(subject Subject, eventType api.EventType, data any) {
	l.emitted++
	l.pending.Put(l.emitted, Entry{subject, time.Now().UTC(), eventType, data})
}

func seqKey(seq uint64) []byte { return binary.BigEndian.AppendUint64(nil, seq) }

// Flush returns once every earlier event is on the disk.
func (l *Log) Flush() error { return l.pending.Flush() }

func (l *Log) commit(batch []*store.Change[uint64, Entry]) error {
	for _, change := range batch {
		if change.Key > l.observed {
			l.observe(change.Value)
			l.observed = change.Key
		}
	}
	if err := l.db.Update(func(tx *bolt.Tx) error { return write(tx.Bucket([]byte(bucket)), batch) }); err != nil {
		return err
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	close(l.grown)
	l.grown = make(chan struct{})
	if l.dropped > 0 {
		l.queue(Subject{UID: uint32(os.Getuid())}, api.EventsDropped, Dropped{l.dropped})
		l.dropped = 0
	}
	return nil
}

func write(events *bolt.Bucket, batch []*store.Change[uint64, Entry]) error {
	events.FillPercent = 1 // keys only ever grow
	for _, change := range batch {
		entry := change.Value
		seq, err := events.NextSequence()
		if err != nil {
			return err
		}
		event := api.Event{Seq: seq, Time: entry.Time, Type: entry.Type, UID: entry.UID, Tenant: entry.Tenant, SandboxID: entry.SandboxID}
		if event.Data, err = json.Marshal(entry.Data); err != nil {
			return err
		}
		encoded, err := json.Marshal(event)
		if err == nil && seq > maxStored {
			err = events.Delete(seqKey(seq - maxStored))
		}
		if err = errors.Join(err, events.Put(seqKey(seq), encoded)); err != nil {
			return err
		}
	}
	return nil
}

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

// Prune deletes the events from before the cutoff, and the oldest while the log is too large.
func (l *Log) Prune(cutoff time.Time) error {
	for {
		batch, err := l.after(0)
		if kept := slices.IndexFunc(batch, func(event api.Event) bool { return !event.Time.Before(cutoff) }); kept >= 0 && store.BytesInUse(l.db) <= l.maxBytes {
			batch = batch[:kept]
		}
		if err != nil || len(batch) == 0 {
			return err
		}
		if err := l.db.Update(func(tx *bolt.Tx) (err error) {
			for _, event := range batch {
				err = errors.Join(err, tx.Bucket([]byte(bucket)).Delete(seqKey(event.Seq)))
			}
			return err
		}); err != nil {
			return err
		}
	}
}
