package snapshots

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"time"

	"github.com/klauspost/compress/zstd"
	"golang.org/x/sync/semaphore"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/client/tree"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

// Source gives the archive to save, and after it has been read, what it left out.
type Source func() (archive io.Reader, skipped func() []string, err error)

// Save stores an archive under a pointer. Until it succeeds, what was there stays whole.
func (s *Store) Save(ctx context.Context, caller policy.Principal, pointer string, source Source) (api.Snapshot, error) {
	place, at, err := s.locate(caller, pointer)
	if err != nil {
		return api.Snapshot{}, err
	}
	defer place.Close()
	entry, _ := s.users.LoadOrStore(caller.UID(), &userLocks{saves: semaphore.NewWeighted(savesPerUser)})
	locks := entry.(*userLocks)
	if err := locks.saves.Acquire(ctx, 1); err != nil {
		return api.Snapshot{}, err
	}
	defer locks.saves.Release(1)

	fits, err := s.quota(ctx, place, at)
	if err != nil {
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
	saved, err := compress(out, archive, fits)
	if err != nil {
		return api.Snapshot{}, explain(pointer, err)
	}
	saved.Pointer, saved.User, saved.Tenant = pointer, at.owner.name, at.tenant
	saved.CreatedAt, saved.Skipped = time.Now().UTC(), append(saved.Skipped, skipped()...)

	locks.committing.Lock()
	defer locks.committing.Unlock()
	if fits, err = s.quota(ctx, place, at); err != nil {
		return api.Snapshot{}, err
	}
	if err := fits(saved.SizeBytes); err != nil {
		return api.Snapshot{}, err
	}
	return saved.Snapshot, out.commit(saved)
}

// quota returns a check on a snapshot's size. The one that it replaces does not count.
func (s *Store) quota(ctx context.Context, place backend, at key) (fits func(size int64) error, err error) {
	var count, used int64
	err = place.scan(ctx, &at.owner, func(other key, size int64) error {
		if other != at {
			count++
			used += size
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	if count >= maxPerUser {
		return nil, api.Errorf(api.CodeQuotaExceeded, "you have %d snapshots, which is the most; delete some", maxPerUser)
	}
	limit := s.config().Quotas.Snapshots.User
	return func(size int64) error {
		if used+size > limit {
			return api.Errorf(api.CodeQuotaExceeded,
				"the snapshot does not fit quotas.snapshots_per_user: %d of %d bytes are in use; delete snapshots, or save less", used, limit)
		}
		return nil
	}, nil
}

// meter counts what passes through it, and stops at what its check refuses.
type meter struct {
	out   io.Writer
	check func(total int64) error
	total int64
}

func (m *meter) Write(p []byte) (int, error) {
	m.total += int64(len(p))
	if err := m.check(m.total); err != nil {
		return 0, err
	}
	return m.out.Write(p)
}

func compress(out io.Writer, archive io.Reader, fits func(int64) error) (meta, error) {
	digest := sha256.New()
	stored := &meter{out: io.MultiWriter(out, digest), check: fits}
	encoder, err := zstd.NewWriter(stored, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(windowBytes))
	if err != nil {
		return meta{}, err
	}
	archive = io.TeeReader(archive, &meter{out: encoder, check: func(total int64) error {
		if total > maxArchiveBytes {
			return api.TooLarge("the archive", total, maxArchiveBytes)
		}
		return nil
	}})
	saved := meta{Version: formatVersion}
	if saved.ContentBytes, saved.Skipped, err = tree.Survey(archive); err != nil {
		return meta{}, err
	}
	// The padding, and with it the source's verdict on its own end.
	if _, err := io.Copy(io.Discard, archive); err != nil {
		return meta{}, err
	}
	if err := encoder.Close(); err != nil {
		return meta{}, err
	}
	saved.Digest, saved.SizeBytes = fmt.Sprintf("sha256:%x", digest.Sum(nil)), stored.total
	return saved, nil
}
