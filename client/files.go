package client

import (
	"context"
	"io"
	"net/http"
	"strconv"

	"github.com/sandboxd/sandboxd/api"
)

// ReadOptions bound a read.
type ReadOptions struct {
	// MaxBytes, if above zero, refuses a larger file before any of it is sent.
	MaxBytes int64
	// Beneath, if set, refuses a file whose real location is outside that directory.
	Beneath string
}

// ReadFile opens a regular file in a sandbox. As in every method, a relative
// path starts at the working directory.
func (c *Client) ReadFile(ctx context.Context, id, path string, options ReadOptions) (io.ReadCloser, error) {
	query := c.fileQuery("path", path, "beneath", options.Beneath)
	if options.MaxBytes > 0 {
		query.Set("max_bytes", strconv.FormatInt(options.MaxBytes, 10))
	}
	return c.open(ctx, request{method: http.MethodGet, path: sandboxPath(id, "/files"), query: query})
}

// WriteFile replaces a file atomically, and makes its parents. mode is octal,
// or empty to keep the file's mode.
func (c *Client) WriteFile(ctx context.Context, id, path, mode string, content io.Reader) (api.Entry, error) {
	return call[api.Entry](ctx, c, request{method: http.MethodPut, path: sandboxPath(id, "/files"), query: c.fileQuery("path", path, "mode", mode), body: content})
}

// Remove deletes a file, a link or an empty directory, or with recursive any directory.
func (c *Client) Remove(ctx context.Context, id, path string, recursive bool) error {
	return c.do(ctx, request{method: http.MethodDelete, path: sandboxPath(id, "/files"), query: c.fileQuery("path", path, "recursive", strconv.FormatBool(recursive))})
}

// Stat describes a path, without following a link at its end.
func (c *Client) Stat(ctx context.Context, id, path string) (api.Entry, error) {
	return call[api.Entry](ctx, c, request{method: http.MethodGet, path: sandboxPath(id, "/stat"), query: c.fileQuery("path", path)})
}

func splitEntries(page api.EntryList) ([]api.Entry, string) { return page.Entries, page.NextCursor }

// ReadDir lists a directory, by name.
func (c *Client) ReadDir(ctx context.Context, id, path string) ([]api.Entry, error) {
	return collect(ctx, c, sandboxPath(id, "/list"), c.fileQuery("path", path, "limit", "100000"), splitEntries)
}

// Glob lists a pattern's matches, by path. ** spans directories.
func (c *Client) Glob(ctx context.Context, id, pattern string) ([]api.Entry, error) {
	return collect(ctx, c, sandboxPath(id, "/glob"), c.fileQuery("pattern", pattern, "limit", "100000"), splitEntries)
}

// ReadArchive streams a directory's contents as tar. The sandbox chooses what
// is in it: to put it on the host, use [UnpackDir].
func (c *Client) ReadArchive(ctx context.Context, id, path string) (io.ReadCloser, error) {
	return c.open(ctx, request{method: http.MethodGet, path: sandboxPath(id, "/archive"), query: c.fileQuery("path", path)})
}

// WriteArchive unpacks a tar, plain or gzipped, into a directory, which it makes if need be.
func (c *Client) WriteArchive(ctx context.Context, id, path string, archive io.Reader) (api.Unpacked, error) {
	return call[api.Unpacked](ctx, c, request{method: http.MethodPut, path: sandboxPath(id, "/archive"), query: c.fileQuery("path", path), body: archive})
}
