package jobs

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"

	bolt "go.etcd.io/bbolt"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/store"
)

const (
	version = "1"
	bucket  = "jobs" // the job's seq, as 16 hex digits → api.Job
)

// records is the jobs' database. It is read only when it is opened.
type records struct {
	db     *bolt.DB
	behind *store.Behind

	// Those who wait for flushing find their changes in the next commit together.
	flushing sync.Mutex
	mu       sync.Mutex
	pending  map[uint64]*api.Job // nil deletes
}

// openRecords passes each stored job to visit, oldest first.
func openRecords(path string, visit func(seq uint64, record api.Job)) (*records, error) {
	db, err := store.Open(path, version, bucket)
	if err != nil {
		return nil, err
	}
	if err := db.View(func(tx *bolt.Tx) error {
		return tx.Bucket([]byte(bucket)).ForEach(func(key, value []byte) error {
			var record api.Job
			seq, err := strconv.ParseUint(string(key), 16, 64)
			if errors.Join(err, json.Unmarshal(value, &record)) != nil || !idPattern.MatchString(record.ID) || record.State.Finished() != (record.FinishedAt != nil) {
				return fmt.Errorf("%s is damaged at the record %q; move it away, and the daemon starts an empty one", path, key)
			}
			visit(seq, record)
			return nil
		})
	}); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	r := &records{db: db, pending: map[uint64]*api.Job{}}
	r.behind = store.WriteBehind(r.flush)
	return r, nil
}

func (r *records) close() error {
	r.behind.Stop()
	return errors.Join(r.flush(), r.db.Close())
}

// put stores or deletes a record soon.
func (r *records) put(seq uint64, record *api.Job) {
	r.mu.Lock()
	r.pending[seq] = record
	r.mu.Unlock()
	r.behind.Wake()
}

// flush returns once every earlier put is on the disk.
func (r *records) flush() error {
	r.flushing.Lock()
	defer r.flushing.Unlock()
	r.mu.Lock()
	batch := r.pending
	r.pending = map[uint64]*api.Job{}
	r.mu.Unlock()
	if len(batch) == 0 {
		return nil
	}
	err := r.db.Update(func(tx *bolt.Tx) error { return write(tx.Bucket([]byte(bucket)), batch) })
	if err != nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		maps.Copy(batch, r.pending)
		r.pending = batch
	}
	return store.Unavailable(err)
}

func write(jobs *bolt.Bucket, batch map[uint64]*api.Job) error {
	for _, seq := range slices.Sorted(maps.Keys(batch)) { // in order, or bbolt takes quadratic time
		key := fmt.Appendf(nil, "%016x", seq)
		value, err := json.Marshal(batch[seq])
		if batch[seq] == nil {
			err = jobs.Delete(key)
		} else if err == nil {
			err = jobs.Put(key, value)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
