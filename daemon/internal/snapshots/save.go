package snapshots

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/client/tree"
	"github.com/sandboxd/sandboxd/daemon/internal/fair"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

// turnBytes is how much is compressed in one turn.
const turnBytes = 128 << 10

// savesPerOwner makes a burst of saves wait, where it would otherwise run out of budget.
const savesPerOwner = 4

// Source gives the archive to save, and after it has been read, what it left out.
type Source func() (archive io.Reader, skipped func() []string, err error)

// Save stores an archive under a pointer. Until it succeeds, what was there stays whole.
func (s *Store) Save(ctx context.Context, caller policy.Principal, pointer string, source Source) (api.Snapshot, error) {
	place, at, err := s.locate(caller, pointer)
	if err != nil {
		return api.Snapshot{}, err
	}
	defer place.Close()
	release, err := s.slots.Take(ctx, caller.Owner())
	if err != nil {
		return api.Snapshot{}, err
	}
	defer release()
	memory, err := s.reserve(caller, place, saveBytes)
	if err != nil {
		return api.Snapshot{}, err
	}
	defer memory.Close()
	room := s.ledger.open(place, at, s.config().Quotas.Snapshots)
	defer room.release(false)
	if err := room.measure(ctx); err != nil {
		return api.Snapshot{}, err
	}

	archive, skipped, err := source()
	if err != nil {
		return api.Snapshot{}, err
	}
	out, err := place.create(ctx, at)
	if err != nil {
		return api.Snapshot{}, err
	}
	defer out.discard()
	saved, err := compress(&compressor{ctx: ctx, turns: s.turns, owner: caller.Owner(), room: room, out: out}, archive, memory.Reserve)
	if err != nil {
		return api.Snapshot{}, explain(pointer, err)
	}
	saved.Pointer = pointer
	saved.User = at.owner.name
	saved.Tenant = at.tenant
	saved.CreatedAt = time.Now().UTC()
	saved.Skipped = append(saved.Skipped, skipped()...)
	return saved.Snapshot, s.commit(ctx, room, out, saved)
}

// commit measures again, since the ledger knows nothing of other daemons that share a Redis.
func (s *Store) commit(ctx context.Context, room *claim, out draft, saved meta) error {
	entry, _ := s.committing.LoadOrStore(room.at.owner.id, new(sync.Mutex))
	committing := entry.(*sync.Mutex)
	committing.Lock()
	defer committing.Unlock()
	if err := room.measure(ctx); err != nil {
		return err
	}
	if err := room.grow(ctx, saved.SizeBytes); err != nil {
		return err
	}
	err := out.commit(saved)
	room.release(err == nil)
	return err
}

// compressor writes a draft, in turns with the other saves and within its room.
type compressor struct {
	ctx   context.Context
	turns *fair.Queue
	owner policy.Owner
	room  *claim
	out   io.Writer

	encoder *zstd.Encoder
	// pending is what the encoder has made in this turn. It is stored after the turn.
	pending                   bytes.Buffer
	archiveBytes, storedBytes int64
}

func (c *compressor) Write(p []byte) (int, error) {
	c.archiveBytes += int64(len(p))
	if c.archiveBytes > maxArchiveBytes {
		return 0, api.TooLarge("the archive", c.archiveBytes, maxArchiveBytes)
	}
	return len(p), c.inTurn(func() error {
		_, err := c.encoder.Write(p)
		return err
	})
}

func (c *compressor) inTurn(encode func() error) error {
	leave, err := c.turns.Enter(c.ctx, c.owner)
	if err != nil {
		return err
	}
	err = encode()
	leave()
	if err != nil {
		return err
	}
	c.storedBytes += int64(c.pending.Len())
	if err := c.room.grow(c.ctx, c.storedBytes); err != nil {
		return err
	}
	_, err = c.pending.WriteTo(c.out)
	return err
}

func compress(c *compressor, archive io.Reader, reserve fair.Reserve) (saved meta, err error) {
	digest := sha256.New()
	c.encoder, err = zstd.NewWriter(io.MultiWriter(&c.pending, digest),
		zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(windowBytes))
	if err != nil {
		return meta{}, err
	}
	batches := bufio.NewWriterSize(c, turnBytes)
	archive = io.TeeReader(archive, batches)
	saved.ContentBytes, saved.Skipped, err = tree.Survey(archive, reserve)
	if err != nil {
		return meta{}, err
	}
	// The padding, and with it the source's verdict on its own end.
	if _, err := io.Copy(io.Discard, archive); err != nil {
		return meta{}, err
	}
	if err := batches.Flush(); err != nil {
		return meta{}, err
	}
	if err := c.inTurn(c.encoder.Close); err != nil {
		return meta{}, err
	}
	saved.Version = formatVersion
	saved.Digest = fmt.Sprintf("sha256:%x", digest.Sum(nil))
	saved.SizeBytes = c.storedBytes
	return saved, nil
}
