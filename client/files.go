package client

import (
	"context"
	"io"
	"iter"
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

// Move gives a path another name, and makes that one's parents. A file that is there is replaced.
func (c *Client) Move(ctx context.Context, id, from, to string) (api.Entry, error) {
	return call[api.Entry](ctx, c, request{method: http.MethodPost, path: sandboxPath(id, "/move"), query: c.fileQuery(), body: api.Move{From: from, To: to}})
}

// Mkdir makes sure that a directory and its parents exist. mode is octal, or empty for 0755.
func (c *Client) Mkdir(ctx context.Context, id, path, mode string) (api.Entry, error) {
	return call[api.Entry](ctx, c, request{method: http.MethodPost, path: sandboxPath(id, "/mkdir"), query: c.fileQuery(), body: api.Mkdir{Path: path, Mode: mode}})
}

// Watch yields [api.ChangeReady], and then the changes in a directory until ctx ends or the
// directory goes. An error, such as the sandbox's end, is the last thing that it yields.
func (c *Client) Watch(ctx context.Context, id, path string, recursive bool) iter.Seq2[api.Change, error] {
	query := c.fileQuery("path", path, "recursive", strconv.FormatBool(recursive))
	return func(yield func(api.Change, error) bool) {
		for change, err := range lines[api.Change](ctx, c, request{method: http.MethodGet, path: sandboxPath(id, "/watch"), query: query}) {
			if change.Error != nil {
				change, err = api.Change{}, change.Error
			}
			if !yield(change, err) || err != nil {
				return
			}
		}
	}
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
