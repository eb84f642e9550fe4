package client

import (
	"context"
	"io"
	"net/http"

	"github.com/sandboxd/sandboxd/api"
)

// Snapshot saves a sandbox's directory under a pointer, replacing what was there.
func (c *Client) Snapshot(ctx context.Context, id string, spec api.SnapshotSpec) (api.Snapshot, error) {
	return call[api.Snapshot](ctx, c, request{method: http.MethodPost, path: sandboxPath(id, "/snapshots"), query: c.fileQuery(), body: spec})
}

// SnapshotDir saves the contents of a host directory under a pointer.
func (c *Client) SnapshotDir(ctx context.Context, pointer, hostDir string) (snapshot api.Snapshot, err error) {
	skipped, err := PackDir(hostDir, func(archive io.Reader) (err error) {
		snapshot, err = c.WriteSnapshot(ctx, pointer, archive)
		return err
	})
	snapshot.Skipped = append(snapshot.Skipped, skipped...)
	return snapshot, err
}

// WriteSnapshot saves a tar, plain or gzipped, under a pointer.
func (c *Client) WriteSnapshot(ctx context.Context, pointer string, archive io.Reader) (api.Snapshot, error) {
	return call[api.Snapshot](ctx, c, request{method: http.MethodPut, path: "/v1/snapshots/content", query: values("pointer", pointer), body: archive})
}

// ReadSnapshot streams a snapshot as tar.
func (c *Client) ReadSnapshot(ctx context.Context, pointer string) (io.ReadCloser, error) {
	return c.open(ctx, request{method: http.MethodGet, path: "/v1/snapshots/content", query: values("pointer", pointer)})
}

// SnapshotOptions say which snapshots are meant.
type SnapshotOptions struct {
	// User, for admins, is another user's name or uid.
	User string
	// Scheme limits a listing to "local-snapshot" or to "redis-archive".
	Scheme string
}

// Snapshots lists the snapshots that the caller sees, by pointer.
func (c *Client) Snapshots(ctx context.Context, options SnapshotOptions) ([]api.Snapshot, error) {
	return collect(ctx, c, "/v1/snapshots", values("user", options.User, "scheme", options.Scheme),
		func(page api.SnapshotList) ([]api.Snapshot, string) { return page.Snapshots, page.NextCursor })
}

// DeleteSnapshot deletes a snapshot.
func (c *Client) DeleteSnapshot(ctx context.Context, pointer string, options SnapshotOptions) error {
	return c.do(ctx, request{method: http.MethodDelete, path: "/v1/snapshots", query: values("pointer", pointer, "user", options.User)})
}
