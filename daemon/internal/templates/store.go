// Package templates keeps sandboxes' saved filesystems: their records, their archives, and
// the account of the engine's images that they need. It never looks inside an archive.
package templates

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"github.com/sirupsen/logrus"
	bolt "go.etcd.io/bbolt"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
	"github.com/sandboxd/sandboxd/daemon/internal/fair"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
	"github.com/sandboxd/sandboxd/daemon/internal/store"
)

// savesPerOwner makes a burst of saves wait.
const savesPerOwner = 4

// Options are a Store's collaborators.
type Options struct {
	Engine containers.ImageStore
	Budget *fair.Budget
	Log    logrus.FieldLogger
}

// Store is safe for concurrent use.
type Store struct {
	Options
	db      *bolt.DB
	dir     string // of the parts
	byOwner *fair.Slots[policy.Owner]
	byKey   *fair.Slots[Key]
	woken   chan struct{}
	// changing is held for a write to the database, and to pin what has been read there. It is taken before mu.
	changing sync.RWMutex

	mu sync.Mutex
	// uses counts the records, drafts and sandboxes that need each piece: a file, a layer or a base.
	uses  map[string]int
	usage usage
}

// Open keeps templates in stateDir, and deletes the parts that a crash has left there.
func Open(stateDir string, options Options) (*Store, error) {
	db, err := store.Open(filepath.Join(stateDir, "templates.db"), formatVersion, savedBucket, rescueBucket)
	if err != nil {
		return nil, err
	}
	s := &Store{
		Options: options, db: db, dir: filepath.Join(stateDir, "templates"), woken: make(chan struct{}, 1),
		byOwner: fair.NewSlots[policy.Owner](savesPerOwner), byKey: fair.NewSlots[Key](1), uses: map[string]int{}, usage: newUsage(),
	}
	if err := s.takeStock(); err != nil {
		return nil, errors.Join(fmt.Errorf("read %s: %w", db.Path(), err), db.Close())
	}
	return s, nil
}

func (s *Store) takeStock() error {
	err := each(s.db, savedBucket, func(record Record) {
		s.pin(record.pieces()...)
		s.usage.add(record.Owner(), record.SizeBytes)
	})
	if err != nil {
		return err
	}
	if err := each(s.db, rescueBucket, func(rescue Rescue) { s.pin(rescue.pieces()...) }); err != nil {
		return err
	}
	files, err := os.ReadDir(s.dir)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	for _, file := range files {
		if s.uses[file.Name()] == 0 {
			s.removeFile(file.Name())
		}
	}
	return err
}

func each[T any](db *bolt.DB, bucket string, visit func(T)) error {
	return db.View(func(tx *bolt.Tx) error {
		return tx.Bucket([]byte(bucket)).ForEach(func(_, stored []byte) error {
			var value T
			if err := json.Unmarshal(stored, &value); err != nil {
				return err
			}
			visit(value)
			return nil
		})
	})
}

// get returns nil for what is not there.
func get[T any](tx *bolt.Tx, bucket, key string) (*T, error) {
	stored := tx.Bucket([]byte(bucket)).Get([]byte(key))
	if stored == nil {
		return nil, nil
	}
	value := new(T)
	return value, json.Unmarshal(stored, value)
}

func put(tx *bolt.Tx, bucket, key string, value any) error {
	encoded, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return tx.Bucket([]byte(bucket)).Put([]byte(key), encoded)
}

// take deletes a value and returns it, or nil.
func take[T any](tx *bolt.Tx, bucket, key string) (*T, error) {
	value, err := get[T](tx, bucket, key)
	if err != nil || value == nil {
		return nil, err
	}
	return value, tx.Bucket([]byte(bucket)).Delete([]byte(key))
}

// Close must come after Maintain has returned.
func (s *Store) Close() error { return s.db.Close() }

func notFound(name string) error {
	return api.Errorf(api.CodeTemplateNotFound, "you have no template named %.200q; `sandboxctl template ls` lists yours", name)
}

// Get returns a template's record.
func (s *Store) Get(key Key) (Record, error) {
	var record *Record
	err := s.db.View(func(tx *bolt.Tx) (err error) {
		record, err = get[Record](tx, savedBucket, key.Cursor())
		return err
	})
	if err != nil {
		return Record{}, store.Unavailable(err)
	}
	if record == nil {
		return Record{}, notFound(key.Name)
	}
	return *record, nil
}

// Delete frees the name and the quota at once, and the content when no sandbox needs it any more.
func (s *Store) Delete(key Key) error {
	s.changing.Lock()
	defer s.changing.Unlock()
	var old *Record
	err := s.db.Update(func(tx *bolt.Tx) (err error) {
		old, err = take[Record](tx, savedBucket, key.Cursor())
		return err
	})
	if err != nil {
		return store.Unavailable(err)
	}
	if old == nil {
		return notFound(key.Name)
	}
	s.forget(old)
	return nil
}

func (s *Store) forget(old *Record) {
	s.mu.Lock()
	s.usage.add(old.Owner(), -old.SizeBytes)
	s.mu.Unlock()
	s.unpin(old.pieces()...)
}
