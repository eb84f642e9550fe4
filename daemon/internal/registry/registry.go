// Package registry keeps the durable record of each sandbox. It holds no
// environment, command or owner token.
package registry

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/store"
)

const (
	version = "1"

	records      = "sandboxes"    // Key → api.Sandbox
	attestations = "attestations" // id → api.Attestation
	keys         = "keys"         // id → Key
	names        = "names"        // uid, tenant and name → the id that last had it
	unfinished   = "unfinished"   // Key → nothing, while it is not gone
	ended        = "ended"        // the time of the ending and the id → nothing

	// These bound the records of ended sandboxes, whatever the retention.
	maxEnded = 50_000
	maxBytes = 1 << 30
)

// Record is what is stored of a sandbox.
type Record struct {
	Sandbox     api.Sandbox
	Attestation *api.Attestation
}

// Key orders sandboxes by creation, and serves as a listing's cursor.
func Key(sandbox api.Sandbox) string { return timeKey(sandbox.CreatedAt, sandbox.ID) }

func timeKey(at time.Time, id string) string { return fmt.Sprintf("%016x.%s", at.UnixNano(), id) }

func nameKey(uid uint32, tenant, name string) []byte {
	return fmt.Appendf(nil, "%d\x00%s\x00%s", uid, tenant, name)
}

// Registry is safe for concurrent use. A read sees every Put before it, written or not.
type Registry struct {
	db       *bolt.DB
	instance string
	pending  *store.Buffer[string, Record] // by id
}

// Open opens the registry at path, and gives a new one its instance id.
func Open(path string) (*Registry, error) {
	db, err := store.Open(path, version, records, attestations, keys, names, unfinished, ended)
	if err != nil {
		return nil, err
	}
	r := &Registry{db: db}
	if err := db.Update(func(tx *bolt.Tx) error {
		meta := tx.Bucket([]byte("meta"))
		r.instance = string(meta.Get([]byte("instance")))
		if r.instance == "" {
			r.instance = strings.ToLower(rand.Text()[:12])
		}
		return meta.Put([]byte("instance"), []byte(r.instance))
	}); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	r.pending = store.NewBuffer(r.commit)
	return r, nil
}

// Instance tells this state directory's containers from those of any other.
func (r *Registry) Instance() string { return r.instance }

// Close writes what is pending.
func (r *Registry) Close() error { return errors.Join(r.pending.Close(), r.db.Close()) }

// Put stores a record soon. The caller must not change what the record points to.
func (r *Registry) Put(record Record) { r.pending.Put(record.Sandbox.ID, record) }

// Forget drops a record that has not been written, so that a full disk does not fill memory.
func (r *Registry) Forget(id string) { r.pending.Forget(id) }

// Flush returns once every earlier Put is on the disk.
func (r *Registry) Flush() error { return r.pending.Flush() }

func (r *Registry) commit(batch []*store.Change[string, Record]) error {
	return r.db.Update(func(tx *bolt.Tx) (err error) {
		for _, change := range batch {
			err = errors.Join(err, write(tx, change.Value))
		}
		return err
	})
}

func putJSON(tx *bolt.Tx, bucket string, key []byte, value any) error {
	encoded, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return tx.Bucket([]byte(bucket)).Put(key, encoded)
}

func write(tx *bolt.Tx, record Record) error {
	sandbox := record.Sandbox
	id, key := []byte(sandbox.ID), []byte(Key(sandbox))
	err := errors.Join(putJSON(tx, records, key, sandbox), tx.Bucket([]byte(keys)).Put(id, key))
	if record.Attestation != nil {
		err = errors.Join(err, putJSON(tx, attestations, id, record.Attestation))
	}
	if sandbox.Name != "" {
		index, name := tx.Bucket([]byte(names)), nameKey(sandbox.UID, sandbox.Tenant, sandbox.Name)
		if string(tx.Bucket([]byte(keys)).Get(index.Get(name))) <= string(key) {
			err = errors.Join(err, index.Put(name, id))
		}
	}
	if sandbox.State != api.StateGone {
		return errors.Join(err, tx.Bucket([]byte(unfinished)).Put(key, nil))
	}
	return errors.Join(err, tx.Bucket([]byte(unfinished)).Delete(key),
		tx.Bucket([]byte(ended)).Put([]byte(timeKey(time.Now(), sandbox.ID)), nil))
}

// Prune deletes the records of sandboxes that ended before the cutoff, and the oldest past the cap.
func (r *Registry) Prune(cutoff time.Time) error {
	var doomed []string
	tooLarge := store.BytesInUse(r.db) > maxBytes
	if err := r.db.View(func(tx *bolt.Tx) error {
		index := tx.Bucket([]byte(ended))
		excess, oldest, cursor := index.Stats().KeyN-maxEnded, timeKey(cutoff, ""), index.Cursor()
		if tooLarge {
			excess = max(excess, 500) // more than can be made between two calls
		}
		for key, _ := cursor.First(); key != nil && (len(doomed) < excess || string(key) < oldest); key, _ = cursor.Next() {
			doomed = append(doomed, string(key))
		}
		return nil
	}); err != nil || doomed == nil {
		return err
	}
	return r.db.Update(func(tx *bolt.Tx) (err error) {
		drop := func(bucket string, key []byte) { err = errors.Join(err, tx.Bucket([]byte(bucket)).Delete(key)) }
		for _, key := range doomed {
			_, id, _ := strings.Cut(key, ".")
			if record, _ := read(tx, id); record != nil {
				sandbox := record.Sandbox
				if name := nameKey(sandbox.UID, sandbox.Tenant, sandbox.Name); string(tx.Bucket([]byte(names)).Get(name)) == id {
					drop(names, name)
				}
				drop(records, []byte(Key(sandbox)))
			}
			drop(keys, []byte(id))
			drop(attestations, []byte(id))
			drop(ended, []byte(key))
		}
		return err
	})
}
