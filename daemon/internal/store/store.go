// Package store opens the daemon's databases and checks their format version.
package store

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime/debug"
	"slices"
	"syscall"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/sandboxd/sandboxd/api"
)

// Meta is the bucket that every database has, with its version.
const Meta = "meta"

// Open opens or makes a database with the given buckets. It refuses one of
// another version, so that a downgrade cannot damage what a later release wrote.
// It writes nothing to one that has them all, so that opens on a full disk.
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
	before, err := os.Stat(path)
	isNew := errors.Is(err, fs.ErrNotExist) || err == nil && before.Size() == 0
	db, err := bolt.Open(path, 0o600, &bolt.Options{Timeout: time.Second, FreelistType: bolt.FreelistMapType})
	if isNew && IsFull(err) {
		_ = os.Remove(path) // or the next start would find its first pages, and call it damaged
	}
	if errors.Is(err, bolterrors.ErrInvalid) || errors.Is(err, bolterrors.ErrChecksum) {
		return nil, damaged(err)
	} else if err != nil {
		return nil, fmt.Errorf("open %s: %w", path, err)
	}
	if err := prepare(db, version, buckets); err != nil {
		return nil, errors.Join(fmt.Errorf("open %s: %w", path, err), db.Close())
	}
	return db, nil
}

func prepare(db *bolt.DB, version string, buckets []string) error {
	var complete bool
	err := db.View(func(tx *bolt.Tx) error {
		var found []byte
		if meta := tx.Bucket([]byte(Meta)); meta != nil {
			found = meta.Get([]byte("version"))
		}
		if found != nil && string(found) != version {
			return fmt.Errorf("its format is version %s, and this release reads %s; upgrade sandboxd", found, version)
		}
		complete = found != nil && !slices.ContainsFunc(buckets, func(name string) bool { return tx.Bucket([]byte(name)) == nil })
		return nil
	})
	if err != nil || complete {
		return err
	}
	return db.Update(func(tx *bolt.Tx) error {
		for _, name := range append([]string{Meta}, buckets...) {
			if _, err := tx.CreateBucketIfNotExists([]byte(name)); err != nil {
				return err
			}
		}
		return tx.Bucket([]byte(Meta)).Put([]byte("version"), []byte(version))
	})
}

// IsFull says whether an error is for want of room on a disk.
func IsFull(err error) bool { return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) }

// DecodeBefore decodes the fields of a stored JSON object that come before the named one, and reads
// no further, so that a scan costs little however large the values are. Those fields must hold no object.
func DecodeBefore(field string, stored []byte, into any) error {
	// Within a string the quotes would be escaped.
	head, _, found := bytes.Cut(stored, []byte(`,"`+field+`":`))
	if found {
		head = append(slices.Clip(head), '}')
	}
	return json.Unmarshal(head, into)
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
