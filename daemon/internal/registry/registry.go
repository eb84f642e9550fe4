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
	"github.com/sandboxd/sandboxd/daemon/internal/fair"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
	"github.com/sandboxd/sandboxd/daemon/internal/store"
)

const (
	version = "1"

	records      = "sandboxes"    // Key → api.Sandbox
	attestations = "attestations" // id → api.Attestation
	keys         = "keys"         // id → Key
	names        = "names"        // user, tenant and name → the id that last had it
	unfinished   = "unfinished"   // Key → nothing, while it is not gone
	ended        = "ended"        // the time of the ending and the id → nothing

	// These bound the records of ended sandboxes, whatever the retention.
	maxEnded = 50_000
	maxBytes = 1 << 30

	// maxBacklog is more records than wait for a disk that works.
	maxBacklog = 1000
)

// Record is what is stored of a sandbox.
type Record struct {
	Sandbox     api.Sandbox
	Attestation *api.Attestation
}

// Key orders sandboxes by creation, and serves as a listing's cursor.
func Key(sandbox api.Sandbox) string { return timeKey(sandbox.CreatedAt, sandbox.ID) }

func timeKey(at time.Time, id string) string { return fmt.Sprintf("%016x.%s", at.UnixNano(), id) }

func nameKey(owner policy.Owner, name string) []byte {
	return fmt.Appendf(nil, "%s\x00%s\x00%s", owner.UserID(), owner.Tenant, name)
}

// Registry is safe for concurrent use. A read sees every Put before it, written or not.
type Registry struct {
	db       *bolt.DB
	instance string
	limit    fair.Amount
	pending  *store.Buffer[string, Record] // by id
}

// Open opens the registry at path, and gives a new one its instance id.
func Open(path string) (*Registry, error) {
	db, err := store.Open(path, version, records, attestations, keys, names, unfinished, ended)
	if err != nil {
		return nil, err
	}
	instance, err := instanceOf(db)
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	r := &Registry{db: db, instance: instance, limit: fair.Amount{Items: maxEnded, Bytes: maxBytes}}
	r.pending = store.NewBuffer(r.commit)
	return r, nil
}

// instanceOf writes only to a new registry, so that an old one opens on a full disk.
func instanceOf(db *bolt.DB) (instance string, err error) {
	err = db.View(func(tx *bolt.Tx) error {
		instance = string(tx.Bucket([]byte(store.Meta)).Get([]byte("instance")))
		return nil
	})
	if err != nil || instance != "" {
		return instance, err
	}
	instance = strings.ToLower(rand.Text()[:12])
	return instance, db.Update(func(tx *bolt.Tx) error {
		return tx.Bucket([]byte(store.Meta)).Put([]byte("instance"), []byte(instance))
	})
}

// Instance tells this state directory's containers from those of any other.
func (r *Registry) Instance() string { return r.instance }

// Close writes what is pending.
func (r *Registry) Close() error { return errors.Join(r.pending.Close(), r.db.Close()) }

// Put stores a record soon. The caller must not change what the record points to.
func (r *Registry) Put(record Record) { r.pending.Put(record.Sandbox.ID, record) }

// Forget drops a record that has not been written, so that a full disk does not fill memory.
func (r *Registry) Forget(id string) { r.pending.Forget(id) }

// Backlogged says that records are piling up in memory. A new sandbox should then wait for [Registry.Flush], even if it is brief.
func (r *Registry) Backlogged() bool { return r.pending.Len() > maxBacklog }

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
		index, name := tx.Bucket([]byte(names)), nameKey(policy.SandboxOwner(sandbox), sandbox.Name)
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
