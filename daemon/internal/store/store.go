// Package store opens the daemon's databases and checks their format version.
package store

import (
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/sandboxd/sandboxd/api"
)

// Open opens or makes a database with the given buckets. It refuses one of
// another version, so that a downgrade cannot damage what a later release wrote.
func Open(path, version string, buckets ...string) (_ *bolt.DB, err error) {
	damaged := func(cause any) error {
		return fmt.Errorf("%s is damaged (%v); move it away, and the daemon starts an empty one", path, cause)
	}
	// bbolt panics on a bad page, and faults past the end of a file that was cut short.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = damaged(cause)
		}
	}()
	db, err := bolt.Open(path, 0o600, &bolt.Options{Timeout: time.Second, FreelistType: bolt.FreelistMapType})
	if errors.Is(err, bolterrors.ErrInvalid) || errors.Is(err, bolterrors.ErrChecksum) {
		return nil, damaged(err)
	} else if err != nil {
		return nil, fmt.Errorf("open %s: %w", path, err)
	}
	err = db.Update(func(tx *bolt.Tx) error {
		meta, err := tx.CreateBucketIfNotExists([]byte("meta"))
		if err != nil {
			return err
		}
		if found := meta.Get([]byte("version")); found != nil && string(found) != version {
			return fmt.Errorf("its format is version %s, and this release reads %s; upgrade sandboxd", found, version)
		}
		for _, name := range buckets {
			if _, err := tx.CreateBucketIfNotExists([]byte(name)); err != nil {
				return err
			}
		}
		return meta.Put([]byte("version"), []byte(version))
	})
	if err != nil {
		return nil, errors.Join(fmt.Errorf("open %s: %w", path, err), db.Close())
	}
	return db, nil
}

// BytesInUse is the size of a database without the pages that it can use again.
func BytesInUse(db *bolt.DB) (size int64) {
	_ = db.View(func(tx *bolt.Tx) error { // a closed one uses none
		size = tx.Size() - int64(db.Stats().FreeAlloc)
		return nil
	})
	return size
}

// Unavailable is the caller's error for a failure of the state directory, or nil for none.
func Unavailable(err error) error {
	if err == nil {
		return nil
	}
	return api.Errorf(api.CodeStoreUnavailable, "the daemon cannot use its state directory (%v); ask an admin to check that disk's space and health", err)
}
