// Package storetest writes databases byte by byte, as another release would have.
package storetest

import (
	"errors"
	"path/filepath"
	"testing"

	bolt "go.etcd.io/bbolt"
)

// Write makes a database of the buckets, and returns its path. A bucket's
// sequence is its number of keys, as if each had been given the next.
func Write(t *testing.T, buckets map[string]map[string]string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "fixture.db")
	db, err := bolt.Open(path, 0o600, nil)
	if err != nil {
		t.Fatal(err)
	}
	err = db.Update(func(tx *bolt.Tx) error {
		for name, entries := range buckets {
			bucket, err := tx.CreateBucket([]byte(name))
			if err != nil {
				return err
			}
			for key, value := range entries {
				err = errors.Join(err, bucket.Put([]byte(key), []byte(value)))
			}
			if err := errors.Join(err, bucket.SetSequence(uint64(len(entries)))); err != nil {
				return err
			}
		}
		return nil
	})
	if err := errors.Join(err, db.Close()); err != nil {
		t.Fatal(err)
	}
	return path
}
