// Package snapshots stores tar archives, compressed and checksummed. It reads
// an archive's headers, and never unpacks one.
package snapshots

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os/user"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/klauspost/compress/zstd"
	"golang.org/x/sync/semaphore"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/client/tree"
	"github.com/sandboxd/sandboxd/daemon/internal/config"
	"github.com/sandboxd/sandboxd/daemon/internal/fair"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

// The schemes that start the two kinds of pointer.
const (
	LocalScheme = "local-snapshot"
	RedisScheme = "redis-archive"
)

const (
	formatVersion = 1
	// maxArchiveBytes bounds what compresses to nearly nothing, such as a sparse file.
	maxArchiveBytes = 64 << 30
	maxPerUser      = 10_000
	savesPerUser    = 4
	windowBytes     = 2 << 20
)

// meta is stored with each snapshot.
type meta struct {
	Version int `json:"version"`
	api.Snapshot
	// ContentBytes is the sum of the files' sizes.
	ContentBytes int64 `json:"content_bytes"`
}

// key names a snapshot in a backend. Each tenant of each user has names of its own.
type key struct {
	owner        owner
	tenant, name string
}

// owner is a user: by uid on this host, and by name between hosts.
type owner struct {
	uid  uint32
	name string
}

func ownerOf(uid uint32) owner {
	id := strconv.FormatUint(uint64(uid), 10)
	if account, err := user.LookupId(id); err == nil {
		return owner{uid, account.Username}
	}
	return owner{uid, "#" + id}
}

type backend interface {
	// create starts a snapshot that nobody sees before its commit.
	create(ctx context.Context, at key) (draft, error)
	// open returns the compressed bytes, which stay the same if the name is saved again meanwhile.
	open(ctx context.Context, at key) (meta, content, error)
	remove(ctx context.Context, at key) error
	// scan visits one owner's snapshots, or with nil everybody's. It holds none of their metas.
	scan(ctx context.Context, of *owner, visit visitor) error
	describe(ctx context.Context, at key) (api.Snapshot, error)
	scheme() string
	io.Closer
}

// visitor is told where a snapshot is, and its SizeBytes.
type visitor func(at key, size int64) error

type draft interface {
	io.Writer
	commit(meta) error
	discard() // does nothing after a commit
}

type content interface {
	// reader starts from the beginning at each call.
	reader() io.Reader
	io.Closer
}

var (
	errMissing = errors.New("no such snapshot")
	errCorrupt = errors.New("corrupt snapshot")
)

// Store is safe for concurrent use.
type Store struct {
	local  *local
	config func() *config.Config
	budget *fair.Budget
	users  sync.Map // uid → *userLocks
}

type userLocks struct {
	saves      *semaphore.Weighted
	committing sync.Mutex // makes checking the quota and publishing one step
}

// Open keeps local snapshots in dir, and deletes the drafts that a crash left there.
func Open(dir string, config func() *config.Config, budget *fair.Budget) (*Store, error) {
	local, err := openLocal(dir)
	return &Store{local: local, config: config, budget: budget}, err
}

func (s *Store) backend(scheme string) (backend, error) {
	switch settings := s.config().Redis; {
	case scheme == LocalScheme:
		return s.local, nil
	case scheme != RedisScheme:
		return nil, api.Errorf(api.CodeInvalidRequest, "unknown snapshot scheme %.64q; a pointer is %s://NAME or %s://NAME", scheme, LocalScheme, RedisScheme)
	case settings.URL == "":
		return nil, api.Errorf(api.CodeInvalidRequest, "%s:// is not set up here; ask an admin to set snapshots.redis, or use %s://", RedisScheme, LocalScheme)
	default:
		return dialRedis(settings)
	}
}

// locate parses a pointer. The caller closes the backend.
func (s *Store) locate(caller policy.Principal, pointer string) (backend, key, error) {
	scheme, name, _ := strings.Cut(pointer, "://")
	place, err := s.backend(scheme)
	if err != nil {
		return nil, key{}, err
	}
	if !policy.ValidName(name) {
		_ = place.Close()
		return nil, key{}, api.Errorf(api.CodeInvalidPath, "%.200q cannot name a snapshot; a name is %s", name, policy.NameRule)
	}
	return place, key{ownerOf(caller.UID()), caller.Tenant(), name}, nil
}

func explain(pointer string, err error) error {
	switch {
	case errors.Is(err, errMissing):
		return api.Errorf(api.CodeSnapshotNotFound, "there is no snapshot %s; it may have expired, or belong to another user or tenant", pointer)
	case errors.Is(err, errCorrupt):
		return api.Errorf(api.CodeInvalidArchive, "the snapshot %s is corrupt: it does not match its checksum; save it again", pointer)
	case errors.Is(err, tree.ErrInvalid):
		return api.Errorf(api.CodeInvalidArchive, "%v", err)
	}
	return err
}

// Archive is a snapshot's tar stream.
type Archive struct {
	io.Reader
	// ContentBytes is the sum of its files' sizes.
	ContentBytes int64
	closers      []io.Closer
}

// Close releases the snapshot.
func (a *Archive) Close() (err error) {
	for _, closer := range slices.Backward(a.closers) {
		err = errors.Join(err, closer.Close())
	}
	return err
}

// Read opens a snapshot, having checked all of it against its digest.
func (s *Store) Read(ctx context.Context, caller policy.Principal, pointer string) (_ *Archive, err error) {
	place, at, err := s.locate(caller, pointer)
	if err != nil {
		return nil, err
	}
	archive := &Archive{closers: []io.Closer{place}}
	defer func() {
		if err != nil {
			_ = archive.Close()
			err = explain(pointer, err)
		}
	}()
	saved, stored, err := place.open(ctx, at)
	if err != nil {
		return nil, err
	}
	archive.closers = append(archive.closers, stored)
	if saved.Version > formatVersion {
		return nil, api.Errorf(api.CodeInvalidArchive, "the snapshot %s is of format %d, and this release reads %d; upgrade sandboxd", pointer, saved.Version, formatVersion)
	}
	digest := sha256.New()
	if _, err := io.Copy(digest, stored.reader()); err != nil {
		return nil, err
	}
	if fmt.Sprintf("sha256:%x", digest.Sum(nil)) != saved.Digest || saved.Version < 1 {
		return nil, errCorrupt
	}
	decoder, err := zstd.NewReader(stored.reader(), zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(8*windowBytes))
	if err != nil {
		return nil, err
	}
	archive.closers = append(archive.closers, decoder.IOReadCloser())
	archive.Reader, archive.ContentBytes = decoder, saved.ContentBytes
	return archive, nil
}

// Remove deletes a snapshot.
func (s *Store) Remove(ctx context.Context, caller policy.Principal, pointer string) error {
	place, at, err := s.locate(caller, pointer)
	if err != nil {
		return err
	}
	defer place.Close()
	return explain(pointer, place.remove(ctx, at))
}
