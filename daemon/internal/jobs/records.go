package jobs

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"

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
	db      *bolt.DB
	pending *store.Buffer[uint64, *api.Job] // nil deletes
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
	r := &records{db: db}
	r.pending = store.NewBuffer(r.commit)
	return r, nil
}

func (r *records) close() error { return errors.Join(r.pending.Close(), r.db.Close()) }

// put stores or deletes a record soon.
func (r *records) put(seq uint64, record *api.Job) { r.pending.Put(seq, record) }

// flush returns once every earlier put is on the disk.
func (r *records) flush() error { return r.pending.Flush() }

func (r *records) commit(batch []*store.Change[uint64, *api.Job]) error {
	return r.db.Update(func(tx *bolt.Tx) error {
		jobs := tx.Bucket([]byte(bucket))
		for _, change := range batch {
			if err := write(jobs, change.Key, change.Value); err != nil {
				return err
			}
		}
		return nil
	})
}

func write(jobs *bolt.Bucket, seq uint64, record *api.Job) error {
	key := fmt.Appendf(nil, "%016x", seq)
	if record == nil {
		return jobs.Delete(key)
	}
	value, err := json.Marshal(record)
	if err != nil {
		return err
	}
	return jobs.Put(key, value)
}
