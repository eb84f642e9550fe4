package snapshots

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/zstd"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/client/tree"
	"github.com/sandboxd/sandboxd/daemon/internal/fair"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

// Archive is a snapshot's tar stream. It counts against its reader's budget until it is closed.
type Archive struct {
	// ContentBytes is the sum of its files' sizes, holes included.
	ContentBytes int64

	pointer string
	place   backend
	// Each of the rest is nil until it has been opened.
	memory  *fair.Account
	stored  content
	decoder *zstd.Decoder
}

// Read opens a snapshot, having checked all of it against its digest.
func (s *Store) Read(ctx context.Context, caller policy.Principal, pointer string) (*Archive, error) {
	place, at, err := s.locate(caller, pointer)
	if err != nil {
		return nil, err
	}
	archive := &Archive{pointer: pointer, place: place}
	archive.memory, err = s.reserve(caller, place, readBytes)
	if err == nil {
		err = archive.open(ctx, at)
	}
	if err != nil {
		_ = archive.Close()
		return nil, explain(pointer, err)
	}
	return archive, nil
}

func (a *Archive) open(ctx context.Context, at key) error {
	saved, stored, err := a.place.open(ctx, at)
	if err != nil {
		return err
	}
	a.stored = stored
	if saved.Version > formatVersion {
		return api.Errorf(api.CodeInvalidArchive, "the snapshot %s is of format %d, and this release reads %d; upgrade sandboxd", a.pointer, saved.Version, formatVersion)
	}
	digest := sha256.New()
	if _, err := io.Copy(digest, untilDone{ctx, stored.reader()}); err != nil {
		return err
	}
	if fmt.Sprintf("sha256:%x", digest.Sum(nil)) != saved.Digest || saved.Version < 1 {
		return errCorrupt
	}
	a.ContentBytes = saved.ContentBytes
	// No release has written a wider window, and readBytes pays for none.
	a.decoder, err = zstd.NewReader(stored.reader(), zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(windowBytes))
	return err
}

func (a *Archive) Read(p []byte) (int, error) { return a.decoder.Read(p) }

// DataBytes returns the room that the files need, which leaves out holes and blocks of zeros.
// It goes through the whole archive, and must be called before Read.
func (a *Archive) DataBytes(ctx context.Context) (int64, error) {
	size, err := tree.DataBytes(untilDone{ctx, a.decoder}, a.memory.Reserve)
	if err != nil {
		return 0, explain(a.pointer, err)
	}
	return size, a.decoder.Reset(a.stored.reader())
}

// Close releases the snapshot.
func (a *Archive) Close() (err error) {
	if a.decoder != nil {
		a.decoder.Close()
	}
	if a.stored != nil {
		err = a.stored.Close()
	}
	if a.memory != nil {
		a.memory.Close()
	}
	return errors.Join(err, a.place.Close())
}

// untilDone ends a long read of a local file when its caller has gone.
type untilDone struct {
	ctx    context.Context
	source io.Reader
}

func (u untilDone) Read(p []byte) (int, error) {
	if err := u.ctx.Err(); err != nil {
		return 0, err
	}
	return u.source.Read(p)
}
