package workspace

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"

	"github.com/klauspost/compress/gzip"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers/link"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
	"github.com/sandboxd/sandboxd/daemon/internal/snapshots"
)

// Tar returns the tar stream in an upload, which may be gzipped.
func Tar(upload io.Reader) (io.Reader, error) {
	buffered := bufio.NewReader(upload)
	magic, err := buffered.Peek(2)
	switch {
	case errors.Is(err, io.EOF):
		return nil, api.Errorf(api.CodeInvalidArchive, "the body is empty; send a tar archive, plain or gzipped")
	case err != nil:
		return nil, err
	case string(magic) != "\x1f\x8b":
		return buffered, nil
	}
	unzipped, err := gzip.NewReader(buffered)
	if err != nil {
		return nil, gzipError(err)
	}
	unzipped.Multistream(false)
	return gunzip{unzipped, buffered}, nil
}

// gunzip goes from member to member by itself, since bsdtar pads what it writes
// to a pipe with zeros, and the library would take those for a bad header.
type gunzip struct {
	member *gzip.Reader
	source *bufio.Reader
}

func (g gunzip) Read(p []byte) (int, error) {
	for {
		n, err := g.member.Read(p)
		switch {
		case !errors.Is(err, io.EOF):
			return n, gzipError(err)
		case n > 0:
			return n, nil
		}
		if err := g.nextMember(); err != nil {
			return 0, gzipError(err)
		}
	}
}

func (g gunzip) nextMember() error {
	for {
		if next, err := g.source.ReadByte(); err != nil {
			return err
		} else if next != 0 {
			_ = g.source.UnreadByte() // cannot fail after a read
			defer g.member.Multistream(false)
			return g.member.Reset(g.source)
		}
	}
}

func gzipError(err error) error {
	if err == nil || errors.Is(err, io.EOF) || api.CodeOf(err) != "" {
		return err
	}
	return api.Errorf(api.CodeInvalidArchive, "the gzip stream is damaged or cut short: %v", err)
}

// Save stores a directory as a snapshot, and leaves the directory as it is.
func (w Workspace) Save(ctx context.Context, store *snapshots.Store, caller policy.Principal, spec api.SnapshotSpec) (api.Snapshot, error) {
	var download Download
	defer func() {
		if download.Download != nil {
			_ = download.Close()
		}
	}()
	return store.Save(ctx, caller, spec.Pointer, func() (_ io.Reader, _ func() []string, err error) {
		download, err = w.download(ctx, cmp.Or(spec.Path, "."), func(dir string) (*link.Download, error) {
			return w.lease.Agent.Pack(w.as(ctx), dir, true)
		})
		return download, func() []string { return download.Skipped }, err
	})
}
