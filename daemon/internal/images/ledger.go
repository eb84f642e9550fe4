package images

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/sandboxd/sandboxd/containers"
	"github.com/sandboxd/sandboxd/daemon/internal/store"
)

// The database has one bucket, in which an image's id leads to an entry in JSON.
const (
	ledgerVersion = "1"
	ledgerBucket  = "pulled"
)

// entry is an image that this daemon brought to the host by a pattern.
type entry struct {
	ID string `json:"-"`
	// Names are those by which it was pulled.
	Names     []string  `json:"names"`
	SizeBytes int64     `json:"size_bytes"`
	UsedAt    time.Time `json:"used_at"`
}

// accountsFor says whether a name of the image comes from our pulls. Each also gives it a digest in its repository.
func (e entry) accountsFor(name containers.ImageName) bool {
	return slices.ContainsFunc(e.Names, func(text string) bool {
		pulled, _ := containers.ParseImageName(text)
		return pulled == name || name.Digest != "" && pulled.Repository() == name.Repository()
	})
}

// ledger is the only images that may be removed. Changes are in memory until save.
type ledger struct {
	db     *bolt.DB
	saving sync.Mutex

	mu      sync.Mutex
	entries map[string]entry
	unsaved map[string]bool
}

func openLedger(path string) (*ledger, error) {
	db, err := store.Open(path, ledgerVersion, ledgerBucket)
	if err != nil {
		return nil, err
	}
	l := &ledger{db: db, entries: map[string]entry{}, unsaved: map[string]bool{}}
	err = db.View(func(tx *bolt.Tx) error {
		return tx.Bucket([]byte(ledgerBucket)).ForEach(func(id, value []byte) error {
			e := entry{ID: string(id)}
			err := json.Unmarshal(value, &e)
			l.entries[e.ID] = e
			return err
		})
	})
	if err != nil {
		return nil, errors.Join(fmt.Errorf("%s is damaged (%w); move it away, and the daemon starts an empty one", path, err), db.Close())
	}
	return l, nil
}

// add notes that an image was pulled by name. One that is not in the ledger is entered only if it is ours.
func (l *ledger) add(image containers.Image, name containers.ImageName, ours bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	e, known := l.entries[image.ID]
	if !known && !ours {
		return
	}
	names := append(slices.Clone(e.Names), name.String())
	slices.Sort(names)
	l.entries[image.ID] = entry{ID: image.ID, Names: slices.Compact(names), SizeBytes: image.SizeBytes, UsedAt: time.Now().UTC()}
	l.unsaved[image.ID] = true
}

// touch notes a use of an image, if it is in the ledger.
func (l *ledger) touch(id string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if e, known := l.entries[id]; known {
		e.UsedAt = time.Now().UTC()
		l.entries[id] = e
		l.unsaved[id] = true
	}
}

func (l *ledger) get(id string) entry {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.entries[id]
}

func (l *ledger) forget(id string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.entries, id)
	l.unsaved[id] = true
}

// all returns the entries, least recently used first.
func (l *ledger) all() []entry {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.SortedFunc(maps.Values(l.entries), func(a, b entry) int { return cmp.Or(a.UsedAt.Compare(b.UsedAt), cmp.Compare(a.ID, b.ID)) })
}

func (l *ledger) sizeBytes() (sum int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, e := range l.entries {
		sum += e.SizeBytes
	}
	return sum
}

// save writes the changes in one step. After a failure, the next save has them too.
func (l *ledger) save() error {
	l.saving.Lock()
	defer l.saving.Unlock()
	l.mu.Lock()
	changed := l.unsaved
	l.unsaved = map[string]bool{}
	l.mu.Unlock()
	if len(changed) == 0 {
		return nil
	}
	err := l.db.Update(func(tx *bolt.Tx) error {
		for id := range changed {
			if err := put(tx.Bucket([]byte(ledgerBucket)), id, l.get(id)); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		l.mu.Lock()
		defer l.mu.Unlock()
		maps.Copy(l.unsaved, changed)
	}
	return err
}

// put deletes for the zero entry.
func put(bucket *bolt.Bucket, id string, e entry) error {
	if e.ID == "" {
		return bucket.Delete([]byte(id))
	}
	value, err := json.Marshal(e)
	if err != nil {
		return err
	}
	return bucket.Put([]byte(id), value)
}

func (l *ledger) close() error { return errors.Join(l.save(), l.db.Close()) }
