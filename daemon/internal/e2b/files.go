package e2b

import (
	"context"
	"io/fs"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/fair"
	"github.com/sandboxd/sandboxd/daemon/internal/service"
)

// maxEntries bounds one listing, which has no pages.
const maxEntries = 100_000

// files are a sandbox's files, as the user that a request names sees them.
type files struct {
	service.Files
	account
}

func (c *call) files(sandbox service.Sandbox) (files, error) {
	user, err := c.account()
	if err != nil {
		return files{}, err
	}
	opened, err := sandbox.Files(c.Context(), user.name)
	return files{opened, user}, err
}

// fileRequest has the fields of every request about files.
type fileRequest struct {
	Path, Source, Destination string
	Depth                     int64
	Recursive                 bool
	WatcherID                 string
}

func onFiles(act func(*call, files, fileRequest) (any, error)) inside {
	return func(c *call, sandbox service.Sandbox) error {
		var request fileRequest
		if err := c.decode(&request); err != nil {
			return err
		}
		opened, err := c.files(sandbox)
		if err != nil {
			return err
		}
		return c.ok(act(c, opened, request))
	}
}

type entryInfo struct {
	Name          string    `json:"name"`
	Type          string    `json:"type"`
	Path          string    `json:"path"`
	Size          string    `json:"size"` // as protobuf writes 64 bits
	Mode          uint32    `json:"mode"`
	Permissions   string    `json:"permissions"`
	ModifiedTime  time.Time `json:"modifiedTime,omitzero"`
	SymlinkTarget string    `json:"symlinkTarget,omitempty"`
}

func describeEntry(entry api.Entry) entryInfo {
	bits, _ := strconv.ParseUint(entry.Mode, 8, 32)
	mode := fs.FileMode(bits).Perm()
	kind := "FILE_TYPE_FILE" // the SDKs would leave out what has no type
	switch entry.Type {
	case api.EntryDirectory:
		kind = "FILE_TYPE_DIRECTORY"
		mode |= fs.ModeDir
	case api.EntrySymlink:
		kind = "FILE_TYPE_SYMLINK"
		mode |= fs.ModeSymlink
	}
	described := entryInfo{
		Name: entry.Name, Type: kind, Path: entry.Path, Size: strconv.FormatInt(entry.Size, 10),
		Mode: uint32(mode.Perm()), Permissions: mode.String(), SymlinkTarget: entry.Target,
	}
	// A program can set any time, and protobuf has only these.
	if modified := entry.ModifiedAt.UTC(); modified.Year() >= 1 && modified.Year() <= 9999 {
		described.ModifiedTime = modified
	}
	return described
}

func withEntry(entry api.Entry, err error) (any, error) {
	return map[string]entryInfo{"entry": describeEntry(entry)}, err
}

func stat(c *call, f files, request fileRequest) (any, error) {
	entry, err := f.Stat(c.Context(), f.resolve(request.Path))
	return withEntry(entry, err)
}

func makeDir(c *call, f files, request fileRequest) (any, error) {
	name := f.resolve(request.Path)
	if entry, err := f.Stat(c.Context(), name); err == nil && entry.Type == api.EntryDirectory {
		return nil, withStatus(http.StatusConflict, api.Errorf(codeExists, "%q exists already", name))
	}
	return withEntry(f.Mkdir(c.Context(), api.Mkdir{Path: name}))
}

func move(c *call, f files, request fileRequest) (any, error) {
	if request.Source == "" || request.Destination == "" {
		return nil, invalid("source and destination: must not be empty")
	}
	return withEntry(f.Move(c.Context(), api.Move{From: f.resolve(request.Source), To: f.resolve(request.Destination)}))
}

// remove succeeds for what does not exist. It does not take an empty path for the home.
func remove(c *call, f files, request fileRequest) (any, error) {
	if strings.TrimSpace(request.Path) == "" {
		return nil, invalid("path: must not be empty")
	}
	err := f.Remove(c.Context(), f.resolve(request.Path), true)
	if api.CodeOf(err) == api.CodeFileNotFound {
		err = nil
	}
	return object{}, err
}

func listDir(c *call, f files, request fileRequest) (any, error) {
	if request.Depth < 0 {
		return nil, invalid("depth: must not be negative")
	}
	walk := listing{files: f, reserve: c.Reserve, entries: []entryInfo{}}
	err := walk.descend(c.Context(), f.resolve(request.Path), request.Depth)
	return map[string][]entryInfo{"entries": walk.entries}, err
}

type listing struct {
	files   files
	reserve fair.Reserve
	entries []entryInfo
}

// descend adds a directory's entries, each before what it holds. It follows no link below the first.
func (l *listing) descend(ctx context.Context, dir string, depth int64) error {
	for page := (service.Page{Limit: maxEntries}); ; {
		found, err := l.files.List(ctx, dir, page)
		if err != nil {
			return err
		}
		for _, entry := range found.Entries {
			if err := l.add(ctx, entry, depth); err != nil {
				return err
			}
		}
		if found.NextCursor == "" {
			return nil
		}
		page.Cursor = found.NextCursor
	}
}

func (l *listing) add(ctx context.Context, entry api.Entry, depth int64) error {
	if len(l.entries) == maxEntries {
		return invalid("the listing has more than %d entries; ask for less depth, or run find", maxEntries)
	}
	described := describeEntry(entry)
	if err := l.reserve(2 * fair.SizeOf(described)); err != nil {
		return err
	}
	l.entries = append(l.entries, described)
	if entry.Type != api.EntryDirectory || depth <= 1 {
		return nil
	}
	err := l.descend(ctx, entry.Path, depth-1)
	if code := api.CodeOf(err); code == api.CodeFileNotFound || code == api.CodePermissionDenied {
		return nil // it has gone meanwhile, or is closed to this user
	}
	return err
}
