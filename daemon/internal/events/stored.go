package events

import (
	"encoding/binary"
	"encoding/json"
	"sync"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/fair"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
	"github.com/sandboxd/sandboxd/daemon/internal/store"
)

// pruneBatch bounds the events that one transaction deletes for their age.
const pruneBatch = 4096

// stored is the only writer of the events on the disk, and keeps them within a limit.
type stored struct {
	db    *bolt.DB
	limit fair.Amount

	mu sync.Mutex // held across a write
	// index is by seq. It is read from the disk at its first use, so that a start does not wait for it.
	index *fair.Holdings[uint64]
	// evicted have left the index, and leave the disk with the next write: one of their own would sync it again.
	evicted []uint64
}

// head is what comes before an event's data.
type head struct {
	Seq    uint64    `json:"seq"`
	Time   time.Time `json:"time"`
	UID    uint32    `json:"uid"`
	Key    string    `json:"key"`
	Tenant string    `json:"tenant"`
}

func (h head) owner() policy.Owner { return policy.Owner{UID: h.UID, Key: h.Key, Tenant: h.Tenant} }

func seqKey(seq uint64) []byte { return binary.BigEndian.AppendUint64(nil, seq) }

// scan visits the events, oldest first, until visit returns false.
func (s *stored) scan(visit func(event head, size int64) bool) error {
	return s.db.View(func(tx *bolt.Tx) error {
		cursor := tx.Bucket([]byte(bucket)).Cursor()
		for key, value := cursor.First(); key != nil; key, value = cursor.Next() {
			// One that is damaged reads as root's and as very old, so it is pruned and holds up nothing.
			var event head
			_ = store.DecodeBefore("sandbox_id", value, &event)
			event.Seq = binary.BigEndian.Uint64(key)
			if !visit(event, int64(len(value))) {
				break
			}
		}
		return nil
	})
}

// load needs s.mu.
func (s *stored) load() error {
	if s.index != nil {
		return nil
	}
	index := new(fair.Holdings[uint64])
	err := s.scan(func(event head, size int64) bool {
		index.Add(event.owner(), event.Seq, size)
		return true
	})
	if err != nil {
		return err
	}
	s.index = index
	s.evicted = index.Evict(s.limit)
	return nil
}

// update needs s.mu. It makes a change, and deletes what has been evicted.
func (s *stored) update(change func(events *bolt.Bucket) error) error {
	err := s.db.Update(func(tx *bolt.Tx) error {
		events := tx.Bucket([]byte(bucket))
		events.FillPercent = 1 // keys only ever grow
		for _, seq := range s.evicted {
			if err := events.Delete(seqKey(seq)); err != nil {
				return err
			}
		}
		return change(events)
	})
	if err == nil {
		s.evicted = nil
	}
	return err
}

// append numbers and writes a batch, all or none.
func (s *stored) append(batch []*store.Change[uint64, Entry]) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.load(); err != nil {
		return err
	}
	seqs := make([]uint64, len(batch))
	sizes := make([]int64, len(batch))
	err := s.update(func(events *bolt.Bucket) (err error) {
		for i, change := range batch {
			seqs[i], sizes[i], err = write(events, change.Value)
			if err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	for i, change := range batch {
		s.index.Add(change.Value.Owner(), seqs[i], sizes[i])
	}
	s.evicted = s.index.Evict(s.limit)
	return nil
}

func write(events *bolt.Bucket, entry Entry) (seq uint64, size int64, err error) {
	seq, err = events.NextSequence()
	if err != nil {
		return 0, 0, err
	}
	data, err := json.Marshal(entry.Data)
	if err != nil {
		return 0, 0, err
	}
	encoded, err := json.Marshal(api.Event{
		Seq: seq, Time: entry.Time, Type: entry.Type, UID: entry.UID, Key: entry.Key, Tenant: entry.Tenant, SandboxID: entry.SandboxID, Data: data,
	})
	if err != nil {
		return 0, 0, err
	}
	return seq, int64(len(encoded)), events.Put(seqKey(seq), encoded)
}

func (s *stored) prune(cutoff time.Time) error {
	for {
		more, err := s.pruneSome(cutoff)
		if err != nil || !more {
			return err
		}
	}
}

func (s *stored) pruneSome(cutoff time.Time) (more bool, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.load(); err != nil {
		return false, err
	}
	var old []head
	err = s.scan(func(event head, _ int64) bool {
		if !event.Time.Before(cutoff) {
			return false
		}
		old = append(old, event)
		return len(old) < pruneBatch
	})
	if err != nil || len(old)+len(s.evicted) == 0 {
		return false, err
	}
	err = s.update(func(events *bolt.Bucket) error {
		for _, event := range old {
			if err := events.Delete(seqKey(event.Seq)); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return false, err
	}
	for _, event := range old {
		removeEarliest(s.index, event.owner(), event.Seq)
	}
	return len(old) == pruneBatch, nil
}

// removeEarliest is for keys that are removed in order, so that each is its owner's
// earliest unless it has been evicted. It says which, and searches for nothing.
func removeEarliest(index *fair.Holdings[uint64], owner policy.Owner, key uint64) bool {
	earliest, found := index.Earliest(owner)
	if !found || earliest != key {
		return false
	}
	index.Remove(owner, key)
	return true
}
