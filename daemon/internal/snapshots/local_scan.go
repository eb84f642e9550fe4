package snapshots

import (
	"context"
	"encoding/hex"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
	"github.com/sandboxd/sandboxd/daemon/internal/store"
)

func (l *local) scan(ctx context.Context, of *owner, visit visitor) error {
	if of != nil {
		return l.scanDir(ctx, key{owner: *of}, visit)
	}
	users, err := l.users()
	if err != nil {
		return err
	}
	for _, user := range users {
		if err := l.scanDir(ctx, key{owner: ownerOf(user)}, visit); err != nil {
			return err
		}
	}
	return nil
}

// users are those who have ever saved here.
func (l *local) users() (users []policy.Owner, err error) {
	homes, err := readDir(l.dir)
	for _, home := range homes {
		if uid, err := strconv.ParseUint(home.Name(), 10, 32); err == nil {
			users = append(users, policy.Owner{UID: uint32(uid)})
		} else if name, isKey := strings.CutPrefix(home.Name(), api.KeyUserPrefix); isKey {
			users = append(users, policy.Key(name).Owner())
		}
	}
	return users, err
}

// readDir takes a directory that is not there for an empty one.
func readDir(path string) ([]fs.DirEntry, error) {
	entries, err := os.ReadDir(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return entries, store.Unavailable(err)
}

// scanDir visits the snapshots of in's tenant, or those of its user and all that user's tenants.
func (l *local) scanDir(ctx context.Context, in key, visit visitor) error {
	entries, err := readDir(filepath.Dir(l.path(in)))
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := l.scanEntry(ctx, in, entry, visit); err != nil {
			return err
		}
	}
	return nil
}

func (l *local) scanEntry(ctx context.Context, in key, entry fs.DirEntry, visit visitor) error {
	if entry.IsDir() {
		tenant, err := hex.DecodeString(entry.Name())
		if err != nil || in.tenant != "" {
			return nil //nolint:nilerr // The directory is not ours.
		}
		return l.scanDir(ctx, key{owner: in.owner, tenant: string(tenant)}, visit)
	}
	name, found := strings.CutSuffix(entry.Name(), suffix)
	if !found {
		return nil
	}
	at := key{in.owner, in.tenant, name}
	file, err := os.Open(l.path(at))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return store.Unavailable(err)
	}
	defer file.Close()
	return visit(at, measure(file).contentBytes)
}

// describe makes do with a corrupt file's size, so that it can still be found and deleted.
func (l *local) describe(_ context.Context, at key) (api.Snapshot, error) {
	file, err := os.Open(l.path(at))
	if err != nil {
		return api.Snapshot{}, diskError(err)
	}
	defer file.Close()
	saved, err := readMeta(file)
	if err != nil {
		return api.Snapshot{SizeBytes: measure(file).contentBytes, Skipped: []string{}}, nil //nolint:nilerr // As the comment says.
	}
	return saved.Snapshot, nil
}
