package registry

import (
	"errors"
	"slices"
	"strings"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/sandboxd/sandboxd/daemon/internal/fair"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
	"github.com/sandboxd/sandboxd/daemon/internal/store"
)

const (
	// keptAtCap is the part of a cap that is left once it has been passed. Finding who holds most
	// reads every record, and the room that this makes keeps that rare.
	keptAtCap = 0.95
	// pruneBatch bounds the records that one transaction deletes, since new sandboxes wait for it.
	pruneBatch = 500
)

// Prune deletes the records of sandboxes that ended before the cutoff. Past a cap, whoever holds most then loses their oldest.
func (r *Registry) Prune(cutoff time.Time) error {
	if err := r.drop(func(tx *bolt.Tx) []string { return endedBefore(tx, cutoff) }); err != nil {
		return err
	}
	bytesInUse := store.BytesInUse(r.db)
	return r.drop(func(tx *bolt.Tx) []string { return excess(tx, r.limit, bytesInUse) })
}

func endedBefore(tx *bolt.Tx, cutoff time.Time) (endings []string) {
	oldest := timeKey(cutoff, "")
	cursor := tx.Bucket([]byte(ended)).Cursor()
	for key, _ := cursor.First(); key != nil && string(key) < oldest; key, _ = cursor.Next() {
		endings = append(endings, string(key))
	}
	return endings
}

func excess(tx *bolt.Tx, limit fair.Amount, bytesInUse int64) (endings []string) {
	index := tx.Bucket([]byte(ended))
	tooMany := int64(index.Stats().KeyN) > limit.Items
	tooLarge := bytesInUse > limit.Bytes
	if !tooMany && !tooLarge {
		return nil
	}
	var holdings fair.Holdings[string]
	cursor := index.Cursor()
	for key, _ := cursor.First(); key != nil; key, _ = cursor.Next() {
		owner, size := weigh(tx, idOf(string(key)))
		holdings.Add(owner, string(key), size)
	}
	var kept fair.Amount
	if tooMany {
		kept.Items = int64(keptAtCap * float64(limit.Items))
	}
	if tooLarge {
		// The file is larger than the records in it, by about the same factor for each.
		factor := float64(bytesInUse) / float64(holdings.Total().Bytes)
		kept.Bytes = int64(keptAtCap * float64(limit.Bytes) / factor)
	}
	return holdings.Evict(kept)
}

func idOf(key string) string {
	_, id, _ := strings.Cut(key, ".")
	return id
}

// weigh says whose a record is, and its size. One that is missing or damaged counts as root's.
func weigh(tx *bolt.Tx, id string) (policy.Owner, int64) {
	var head struct {
		UID    uint32 `json:"uid"`
		Key    string `json:"key"`
		Tenant string `json:"tenant"`
	}
	sandbox := tx.Bucket([]byte(records)).Get(tx.Bucket([]byte(keys)).Get([]byte(id)))
	attestation := tx.Bucket([]byte(attestations)).Get([]byte(id))
	_ = store.DecodeBefore("profile", sandbox, &head)
	return policy.Owner{UID: head.UID, Key: head.Key, Tenant: head.Tenant}, int64(len(sandbox) + len(attestation))
}

// drop deletes the records that choose names by their keys among the ended.
func (r *Registry) drop(choose func(*bolt.Tx) []string) error {
	var endings []string
	err := r.db.View(func(tx *bolt.Tx) error {
		endings = choose(tx)
		return nil
	})
	if err != nil {
		return err
	}
	for batch := range slices.Chunk(endings, pruneBatch) {
		err := r.db.Update(func(tx *bolt.Tx) (err error) {
			for _, ending := range batch {
				err = errors.Join(err, erase(tx, ending))
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func erase(tx *bolt.Tx, ending string) (err error) {
	remove := func(bucket string, key []byte) { err = errors.Join(err, tx.Bucket([]byte(bucket)).Delete(key)) }
	id := idOf(ending)
	if record, _ := read(tx, id); record != nil {
		sandbox := record.Sandbox
		name := nameKey(policy.SandboxOwner(sandbox), sandbox.Name)
		if string(tx.Bucket([]byte(names)).Get(name)) == id {
			remove(names, name)
		}
		remove(records, []byte(Key(sandbox)))
	}
	remove(keys, []byte(id))
	remove(attestations, []byte(id))
	remove(ended, []byte(ending))
	return err
}
