package agent

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers/link"
)

const (
	globPatience    = 20 * time.Second
	entriesPerFrame = 16
	// frameText ends a frame early. With one more entry, and all of it escaped, the frame is within link.MaxReplyBytes.
	frameText = 24 << 10
	// maxPageText ends a page early, for the daemon's sake, when links have long targets.
	maxPageText = 16 << 20
	// pathBytes is what a path takes in a page beside its text.
	pathBytes = 32
)

func describe(name string) (api.Entry, error) {
	info, err := os.Lstat(name)
	if err != nil {
		return api.Entry{}, err
	}
	entry := api.Entry{
		Name: info.Name(), Path: path.Clean(name), Type: api.EntryOther, Size: info.Size(),
		Mode: fmt.Sprintf("%04o", info.Sys().(*syscall.Stat_t).Mode&0o7777),
		// RFC 3339 ends with the year 9999, and a file's time need not.
		ModifiedAt: time.Unix(min(max(info.ModTime().Unix(), 0), 253402300799), int64(info.ModTime().Nanosecond())).UTC(),
	}
	switch info.Mode().Type() {
	case 0:
		entry.Type = api.EntryFile
	case fs.ModeDir:
		entry.Type = api.EntryDirectory
	case fs.ModeSymlink:
		entry.Type = api.EntrySymlink
		entry.Target, _ = os.Readlink(name) // some links in /proc cannot be read, and are still entries
	}
	return entry, nil
}

func (a files) stat(name string) (entry api.Entry, err error) {
	err = a.threads.quick.do(func() (err error) {
		entry, err = describe(name)
		return err
	})
	return entry, err
}

// firstPaths keeps the lowest paths above a cursor, in memory that follows the
// page and not the directory.
type firstPaths struct {
	after string
	// keep and keepBytes bound a page, so that long names cost more pages and not more memory.
	keep, keepBytes int

	paths []string
	bytes int
	// beyond is the lowest path that was left for a later page, or "".
	beyond string
}

func (f *firstPaths) add(name string) {
	if name <= f.after || f.beyond != "" && name >= f.beyond {
		return
	}
	f.paths = append(f.paths, name)
	f.bytes += pathBytes + len(name)
	if len(f.paths) > 2*f.keep || f.bytes > f.keepBytes*3/2 {
		f.settle()
	}
}

func (f *firstPaths) settle() {
	slices.Sort(f.paths)
	f.paths = slices.Compact(f.paths)
	f.bytes = 0
	for i, name := range f.paths {
		if i >= f.keep || f.bytes >= f.keepBytes {
			f.beyond = name
			f.paths = slices.Delete(f.paths, i, len(f.paths))
			return
		}
		f.bytes += pathBytes + len(name)
	}
}

// list sends a page of a directory or of a pattern's matches.
func (a files) list(request link.Request, stream *link.Stream) (link.Page, error) {
	found := &firstPaths{after: string(request.After), keep: request.Limit, keepBytes: a.sizes.Page}
	gather := readDirectory
	if request.Op == link.OpGlob {
		gather = glob
	}
	if err := a.threads.walks.do(func() error { return gather(request, found) }); err != nil {
		return link.Page{}, err
	}
	found.settle()
	sent, size := 0, 0
	for sent < len(found.paths) && size < maxPageText {
		var batch batch
		if err := a.threads.quick.do(func() error { return batch.fill(found.paths[sent:]) }); err != nil {
			return link.Page{}, err
		}
		sent += batch.taken
		size += batch.text
		if len(batch.entries) == 0 {
			continue
		}
		if err := stream.SendJSON(link.KindReply, link.Page{Entries: batch.entries}); err != nil {
			return link.Page{}, err
		}
	}
	last := link.Page{Last: true}
	if sent > 0 && (sent < len(found.paths) || found.beyond != "") {
		last.Next = []byte(found.paths[sent-1])
	}
	return last, nil
}

// batch is one frame's entries.
type batch struct {
	entries []api.Entry
	// taken counts the paths that it stands for, those that have been deleted since the listing among them.
	taken, text int
}

func (b *batch) fill(paths []string) error {
	for _, name := range paths {
		if b.taken == entriesPerFrame || b.text >= frameText {
			break
		}
		b.taken++
		entry, err := describe(name)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return classify(name, err)
		}
		b.entries = append(b.entries, entry)
		b.text += len(entry.Name) + len(entry.Path) + len(entry.Target)
	}
	return nil
}

func readDirectory(request link.Request, found *firstPaths) error {
	dir, err := os.OpenFile(request.Path, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	defer dir.Close()
	for {
		names, err := dir.Readdirnames(256)
		for _, name := range names {
			found.add(request.Path + "/" + name)
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// hurriedFS is a directory that holds nothing after its deadline, which unwinds
// a walk. It is not os.DirFS, which hides all below a name that is not UTF-8.
type hurriedFS struct {
	dir      string
	deadline time.Time
}

func (h hurriedFS) late() bool { return time.Now().After(h.deadline) }

// Open is never needed, given Stat and ReadDir.
func (h hurriedFS) Open(string) (fs.File, error) { return nil, errors.ErrUnsupported }

func (h hurriedFS) Stat(name string) (fs.FileInfo, error) {
	if h.late() {
		return nil, fs.ErrNotExist
	}
	return os.Stat(h.dir + "/" + name)
}

func (h hurriedFS) ReadDir(name string) ([]fs.DirEntry, error) {
	if h.late() {
		return nil, fs.ErrNotExist
	}
	return os.ReadDir(h.dir + "/" + name)
}

func glob(request link.Request, found *firstPaths) error {
	dirsOnly := strings.HasSuffix(request.Pattern, "/")
	base, pattern := doublestar.SplitPattern(path.Clean(request.Pattern))
	if !path.IsAbs(base) {
		base = path.Join(request.Path, base)
	}
	root := hurriedFS{base, time.Now().Add(globPatience)}
	err := doublestar.GlobWalk(root, pattern, func(name string, entry fs.DirEntry) error {
		if unwanted := entry.IsDir() && request.FilesOnly || !entry.IsDir() && dirsOnly; name != "." && !unwanted {
			found.add(path.Join(base, name))
		}
		return nil
	}, doublestar.WithNoFollow())
	if root.late() {
		return api.Errorf(api.CodeInvalidRequest, "the pattern took more than %s to match; start it at a deeper directory", globPatience)
	}
	return err
}
