package link

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/sandboxd/sandboxd/api"
)

// maxListingBytes bounds the names in one listing, whatever the agent sends. It
// ends a page at 16 MiB or less, which bytes that are not UTF-8 can triple on the way.
const maxListingBytes = 64 << 20

// Download is the data of a file or an archive on its way out of a sandbox.
type Download struct {
	op      *Operation
	release func()
	// Size is a file's size, and -1 for an archive.
	Size int64
	// Skipped lists what an archive left out, once it has been read to its end.
	Skipped []string

	// patient lets the sender be silent for as long as the context allows.
	patient  bool
	received int64
	ended    bool
}

func (d *Download) Read(p []byte) (int, error) {
	if d.ended {
		return 0, io.EOF
	}
	if !d.patient {
		_ = d.op.SetReadDeadline(time.Now().Add(stall))
	}
	n, err := d.op.Read(p)
	d.received += int64(n)
	d.ended = errors.Is(err, io.EOF)
	switch {
	case d.Size >= 0 && (d.received > d.Size || d.ended && d.received < d.Size):
		return 0, d.op.broken("a file that is not of the size announced")
	case !d.ended:
		return n, d.op.explain(err)
	case d.Size < 0:
		if err := d.op.reply(stall, &d.Skipped); err != nil {
			return n, err
		}
	}
	return n, io.EOF
}

// Close abandons what has not been read.
func (d *Download) Close() error {
	if d.release != nil {
		d.release()
		d.release = nil
	}
	return d.op.Close()
}

// ReadFile opens a regular file. If beneath is set, the file's real location
// must be in that directory. A nil maxBytes sets no limit.
func (c *Client) ReadFile(ctx context.Context, path, beneath string, maxBytes *int64) (*Download, error) {
	var size int64
	op, err := c.begin(ctx, Request{Op: OpRead, Path: path, Beneath: beneath, MaxBytes: maxBytes}, &size)
	if err != nil {
		return nil, err
	}
	if size < 0 || maxBytes != nil && size > *maxBytes {
		defer op.Close()
		return nil, op.broken("a file size out of range")
	}
	return &Download{op: op, Size: size}, nil
}

// WriteFile replaces a file atomically. With a nil mode, a file keeps its mode
// and a new one gets 0644.
func (c *Client) WriteFile(ctx context.Context, path string, mode *uint32, content io.Reader) (api.Entry, error) {
	return c.put(ctx, Request{Op: OpWrite, Path: path, Mode: mode}, content)
}

// Mkdir makes sure that a directory and its parents exist. With a nil mode, a new one gets 0755.
func (c *Client) Mkdir(ctx context.Context, path string, mode *uint32) (api.Entry, error) {
	return call[api.Entry](ctx, c, stall, Request{Op: OpMkdir, Path: path, Mode: mode})
}

// Move renames a path, and makes the new one's parents. Between filesystems it copies, and then deletes.
func (c *Client) Move(ctx context.Context, from, to string) (api.Entry, error) {
	request := Request{Op: OpMove, Path: from, To: to}
	moved, err := call[Moved](ctx, c, stall, request)
	if err != nil || !moved.NeedsCopy {
		return moved.Entry, err
	}
	release, err := c.archiveTurn(ctx)
	if err != nil {
		return api.Entry{}, err
	}
	defer release()
	request.Copy = true
	moved, err = call[Moved](ctx, c, 0, request)
	return moved.Entry, err
}

// Remove deletes a file, a link or an empty directory, or with recursive any directory.
func (c *Client) Remove(ctx context.Context, path string, recursive bool) error {
	_, err := call[struct{}](ctx, c, 0, Request{Op: OpRemove, Path: path, Recursive: recursive})
	return err
}

// Stat describes a path without following a link at its end.
func (c *Client) Stat(ctx context.Context, path string) (api.Entry, error) {
	return call[api.Entry](ctx, c, stall, Request{Op: OpStat, Path: path})
}

// Listing selects a page of entries.
type Listing struct {
	After []byte // an earlier page's Next
	Limit int
	// Reserve is told of the memory that each batch adds to the page. Its error ends the listing.
	Reserve func(bytes int64) error
}

// entryBytes is what an entry takes beside its text, in a slice that has grown.
const entryBytes = 256

// List returns a page of a directory's entries.
func (c *Client) List(ctx context.Context, path string, listing Listing) (Page, error) {
	return c.entries(ctx, Request{Op: OpList, Path: path}, listing)
}

// Glob is List for the matches of a pattern, which if relative starts at dir.
func (c *Client) Glob(ctx context.Context, dir, pattern string, filesOnly bool, listing Listing) (Page, error) {
	return c.entries(ctx, Request{Op: OpGlob, Path: dir, Pattern: pattern, FilesOnly: filesOnly}, listing)
}

func (c *Client) entries(ctx context.Context, request Request, listing Listing) (Page, error) {
	request.After = listing.After
	request.Limit = listing.Limit
	op, err := c.open(ctx, request)
	if err != nil {
		return Page{}, err
	}
	defer op.Close()
	all := Page{Entries: []api.Entry{}}
	size := 0
	for !all.Last {
		var batch Page
		// No deadline: the walk may be queued behind others, and the caller can hang up.
		if err := op.reply(0, &batch); err != nil {
			return Page{}, err
		}
		all = Page{Entries: append(all.Entries, batch.Entries...), Last: batch.Last, Next: batch.Next}
		if len(all.Entries) > request.Limit || len(batch.Entries) == 0 && !batch.Last {
			return Page{}, op.broken("a listing past its limit")
		}
		text := 0
		for _, entry := range batch.Entries {
			text += len(entry.Name) + len(entry.Path) + len(entry.Target) + len(entry.Mode) + len(entry.Type)
		}
		size += text
		if size > maxListingBytes {
			return Page{}, op.broken("a listing past its size")
		}
		if err := listing.Reserve(int64(text + entryBytes*len(batch.Entries))); err != nil {
			return Page{}, err
		}
	}
	return all, nil
}

// Pack streams a directory's contents as tar.
func (c *Client) Pack(ctx context.Context, path string, sparse bool) (*Download, error) {
	release, err := c.archiveTurn(ctx)
	if err != nil {
		return nil, err
	}
	op, err := c.begin(ctx, Request{Op: OpPack, Path: path, Sparse: sparse}, nil)
	if err != nil {
		release()
		return nil, err
	}
	return &Download{op: op, release: release, Size: -1}, nil
}

// Unpack unpacks a tar stream into a directory, which it makes if need be.
func (c *Client) Unpack(ctx context.Context, path string, archive io.Reader) (api.Unpacked, error) {
	var unpacked api.Unpacked
	release, err := c.archiveTurn(ctx)
	if err != nil {
		return unpacked, err
	}
	defer release()
	err = c.upload(ctx, Request{Op: OpUnpack, Path: path}, archive, &unpacked)
	return unpacked, err
}

// archiveTurn queues here and not in the agent, where the wait would look like a stall.
func (c *Client) archiveTurn(ctx context.Context) (release func(), err error) {
	select {
	case c.archives <- struct{}{}:
		return func() { <-c.archives }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-c.Done():
		return nil, ErrClosed
	}
}
