// Package snapshots stores tar archives, compressed and checksummed. It reads
// an archive's headers, and never unpacks one.
package snapshots

import (
	"context"
	"errors"
	"io"
	"runtime"
	"strings"
	"sync"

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
	// maxArchiveBytes bounds what compresses to nearly nothing.
	maxArchiveBytes = 64 << 30
	windowBytes     = 2 << 20
)

// What an operation holds of the daemon's memory, beside the archive's headers.
const (
	saveBytes = 8<<20 + scanBytes
	readBytes = 6 << 20
	// redisBytes is a chunk on its way, and a connection.
	redisBytes = 3 * chunkBytes
)

// meta is stored with each snapshot.
type meta struct {
	Version int `json:"version"`
	api.Snapshot
	// ContentBytes is the sum of the files' sizes, holes included.
	ContentBytes int64 `json:"content_bytes"`
}

// key names a snapshot in a backend. Each tenant of each user has names of its own.
type key struct {
	owner        owner
	tenant, name string
}

// owner is a user: by its id on this host, and by name between hosts.
type owner struct {
	id   string
	name string
}

func ownerOf(user policy.Owner) owner { return owner{user.UserID(), config.UserName(user)} }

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
	// turns are for compressing. Nobody holds one while it waits for a caller, a sandbox or a store.
	turns      *fair.Queue
	slots      *fair.Slots[policy.Owner]
	ledger     ledger
	committing sync.Map // a user's id → *sync.Mutex, which makes checking the quota and publishing one step
}

// Open keeps local snapshots in dir, and deletes the drafts that a crash left there.
func Open(dir string, config func() *config.Config, budget *fair.Budget) (*Store, error) {
	local, err := openLocal(dir)
	return &Store{local: local, config: config, budget: budget, turns: fair.NewQueue(runtime.GOMAXPROCS(0)), slots: fair.NewSlots[policy.Owner](savesPerOwner)}, err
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
	return place, key{ownerOf(caller.Owner()), caller.Tenant(), name}, nil
}

// reserve opens an account for one operation, which the caller closes.
func (s *Store) reserve(caller policy.Principal, place backend, bytes int64) (*fair.Account, error) {
	if place.scheme() == RedisScheme {
		bytes += redisBytes
	}
	account := s.budget.Open(caller.Owner())
	if err := account.Reserve(bytes); err != nil {
		account.Close()
		return nil, err
	}
	return account, nil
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

// Remove deletes a snapshot.
func (s *Store) Remove(ctx context.Context, caller policy.Principal, pointer string) error {
	place, at, err := s.locate(caller, pointer)
	if err != nil {
		return err
	}
	defer place.Close()
	return explain(pointer, place.remove(ctx, at))
}
