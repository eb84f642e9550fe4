package service

import (
	"context"
	"io"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers/link"
	"github.com/sandboxd/sandboxd/daemon/internal/workspace"
)

// Files are a sandbox's files, with the rights of one of its users. A relative path starts at its working directory.
type Files struct {
	call  *Call
	files workspace.Workspace
}

// Files keeps the sandbox from being idle until the call ends. An empty user is the sandbox's own.
func (s Sandbox) Files(ctx context.Context, user string) (Files, error) {
	lease, err := s.use(0)
	if err != nil {
		return Files{}, err
	}
	s.call.atEnd(lease.Release)
	files, err := workspace.Of(lease, s.call.Reserve).As(ctx, user)
	return Files{s.call, files}, err
}

// Download is raw bytes on their way to a caller. It is valid until the call ends.
type Download struct {
	io.Reader
	// Size is -1 if it is not known.
	Size int64
}

func (f Files) download(opened workspace.Download, err error) (Download, error) {
	if err != nil {
		return Download{}, err
	}
	f.call.atEnd(func() { _ = opened.Close() })
	return Download{opened, opened.Size}, nil
}

// Read opens a regular file. If beneath is set, the file's real location must be in that directory. A nil maxBytes sets no limit.
func (f Files) Read(ctx context.Context, path, beneath string, maxBytes *int64) (Download, error) {
	return f.download(f.files.Read(ctx, path, beneath, maxBytes))
}

// Write replaces a file atomically, and makes its parents. mode is octal, or empty.
func (f Files) Write(ctx context.Context, path, mode string, content io.Reader) (api.Entry, error) {
	return f.files.Write(ctx, path, mode, content)
}

// Remove deletes a path.
func (f Files) Remove(ctx context.Context, path string, recursive bool) error {
	return f.files.Remove(ctx, path, recursive)
}

// Move gives a path another name, and makes that one's parents.
func (f Files) Move(ctx context.Context, move api.Move) (api.Entry, error) {
	return f.files.Move(ctx, move.From, move.To)
}

// Mkdir makes sure that a directory and its parents exist.
func (f Files) Mkdir(ctx context.Context, mkdir api.Mkdir) (api.Entry, error) {
	return f.files.Mkdir(ctx, mkdir.Path, mkdir.Mode)
}

// Watch passes a directory's changes to visit, until the directory, the sandbox or ctx ends.
func (f Files) Watch(ctx context.Context, path string, recursive bool, visit func(api.Change) error) error {
	return f.files.Watch(ctx, path, recursive, visit)
}

// Stat describes a path.
func (f Files) Stat(ctx context.Context, path string) (api.Entry, error) {
	return f.files.Stat(ctx, path)
}

// List returns a page of a directory.
func (f Files) List(ctx context.Context, path string, page Page) (api.EntryList, error) {
	return entries(ctx, f.files.List, path, page)
}

// Glob returns a page of a pattern's matches.
func (f Files) Glob(ctx context.Context, pattern string, page Page) (api.EntryList, error) {
	return entries(ctx, f.files.Glob, pattern, page)
}

func entries(ctx context.Context, list func(context.Context, string, []byte, int) (link.Page, error), subject string, page Page) (api.EntryList, error) {
	after, err := page.after()
	if err != nil {
		return api.EntryList{}, err
	}
	found, err := list(ctx, subject, []byte(after), page.Limit)
	return api.EntryList{Entries: found.Entries, NextCursor: cursorFor(string(found.Next))}, err
}

// Pack streams a directory's contents as tar.
func (f Files) Pack(ctx context.Context, path string) (Download, error) {
	return f.download(f.files.Pack(ctx, path))
}

// Unpack unpacks a tar, plain or gzipped, into a directory.
func (f Files) Unpack(ctx context.Context, path string, archive io.Reader) (api.Unpacked, error) {
	return f.files.Unpack(ctx, path, archive)
}

// Save stores a directory as a snapshot of the caller's.
func (f Files) Save(ctx context.Context, spec api.SnapshotSpec) (api.Snapshot, error) {
	return f.files.Save(ctx, f.call.service.options.Snapshots, f.call.caller, spec)
}
