package registry

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	bolt "go.etcd.io/bbolt"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
	"github.com/sandboxd/sandboxd/daemon/internal/store"
)

func read(tx *bolt.Tx, id string) (*Record, error) {
	key := tx.Bucket([]byte(keys)).Get([]byte(id))
	if key == nil {
		return nil, nil
	}
	record := new(Record)
	if stored := tx.Bucket([]byte(attestations)).Get([]byte(id)); stored != nil {
		if err := json.Unmarshal(stored, &record.Attestation); err != nil {
			return nil, err
		}
	}
	return record, json.Unmarshal(tx.Bucket([]byte(records)).Get(key), &record.Sandbox)
}

// view reads what is written, with what could not be written laid over it. So
// on a full disk the answers are still true.
func (r *Registry) view(look func(tx *bolt.Tx, unwritten map[string]*Record) error) error {
	_ = r.Flush()
	unwritten := map[string]*Record{}
	for _, change := range r.pending.Unwritten() {
		unwritten[change.Key] = &change.Value
	}
	return store.Unavailable(r.db.View(func(tx *bolt.Tx) error { return look(tx, unwritten) }))
}

// Find returns the sandbox with the id ref, or else the last one that owner
// named ref, or else nil.
func (r *Registry) Find(owner policy.Owner, ref string) (record *Record, err error) {
	err = r.view(func(tx *bolt.Tx, unwritten map[string]*Record) (err error) {
		id := cmp.Or(string(tx.Bucket([]byte(names)).Get(nameKey(owner, ref))), ref)
		if record = unwritten[id]; record == nil {
			record, err = read(tx, id)
		}
		for _, other := range unwritten {
			named := other.Sandbox.Name == ref && policy.SandboxOwner(other.Sandbox) == owner
			if named && (record == nil || Key(other.Sandbox) > Key(record.Sandbox)) {
				record = other
			}
		}
		return err
	})
	return record, err
}

// Scan visits the sandboxes whose Key is above after, oldest first, until visit returns false.
func (r *Registry) Scan(after string, visit func(api.Sandbox) bool) error {
	return r.view(func(tx *bolt.Tx, unwritten map[string]*Record) error {
		newer := map[string]api.Sandbox{}
		for _, record := range unwritten {
			if key := Key(record.Sandbox); key > after {
				newer[key] = record.Sandbox
			}
		}
		waiting, cursor := slices.Sorted(maps.Keys(newer)), tx.Bucket([]byte(records)).Cursor()
		for key, stored := cursor.Seek([]byte(after + "\x00")); key != nil || len(waiting) > 0; {
			var sandbox api.Sandbox
			next := string(key)
			if len(waiting) > 0 && (key == nil || waiting[0] <= next) {
				next, sandbox, waiting = waiting[0], newer[waiting[0]], waiting[1:]
			} else if err := json.Unmarshal(stored, &sandbox); err != nil {
				return err
			}
			if !visit(sandbox) {
				break
			}
			if next == string(key) {
				key, stored = cursor.Next()
			}
		}
		return nil
	})
}

// Unfinished returns the sandboxes that are not recorded as gone.
func (r *Registry) Unfinished() (found []Record, err error) {
	err = r.view(func(tx *bolt.Tx, _ map[string]*Record) error {
		return tx.Bucket([]byte(unfinished)).ForEach(func(key, _ []byte) error {
			_, id, _ := strings.Cut(string(key), ".")
			record, err := read(tx, id)
			if record != nil {
				found = append(found, *record)
			}
			return err
		})
	})
	return found, err
}
