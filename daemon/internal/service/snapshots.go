package service

import (
	"context"
	"io"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers/link"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
	"github.com/sandboxd/sandboxd/daemon/internal/snapshots"
	"github.com/sandboxd/sandboxd/daemon/internal/workspace"
)

// Snapshots are one owner's snapshots.
type Snapshots struct {
	call  *Call
	store *snapshots.Store
	owner policy.Principal
}

// Snapshots returns the caller's own, or for an admin those of the user whom it names.
func (c *Call) Snapshots(user *string) (Snapshots, error) {
	owner, err := c.onBehalfOf(user)
	return Snapshots{c, c.service.options.Snapshots, owner}, err
}

// List returns a page of them. An empty scheme means every store that is set up.
func (s Snapshots) List(ctx context.Context, scheme string, page Page) (api.SnapshotList, error) {
	after, err := page.after()
	if err != nil {
		return api.SnapshotList{}, err
	}
	found, more, err := s.store.List(ctx, s.owner, snapshots.Query{Scheme: scheme, After: after, Limit: page.Limit, Reserve: s.call.Reserve})
	list := api.SnapshotList{Snapshots: found}
	if more {
		list.NextCursor = cursorFor(snapshots.Cursor(found[len(found)-1]))
	}
	return list, err
}

// Put saves a tar, plain or gzipped, as a snapshot.
func (s Snapshots) Put(ctx context.Context, pointer string, upload io.Reader) (api.Snapshot, error) {
	return s.store.Save(ctx, s.owner, pointer, func() (io.Reader, func() []string, error) {
		archive, err := workspace.Tar(upload)
		return archive, func() []string { return nil }, err
	})
}

// Get streams a snapshot as tar.
func (s Snapshots) Get(ctx context.Context, pointer string) (Download, error) {
	if err := s.call.Reserve(link.StreamBytes); err != nil {
		return Download{}, err
	}
	archive, err := s.store.Read(ctx, s.owner, pointer)
	if err != nil {
		return Download{}, err
	}
	s.call.atEnd(func() { _ = archive.Close() })
	return Download{archive, -1}, nil
}

// Delete deletes a snapshot.
func (s Snapshots) Delete(ctx context.Context, pointer string) error {
	return s.store.Remove(ctx, s.owner, pointer)
}
