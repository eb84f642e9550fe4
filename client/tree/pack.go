// Package tree turns a directory into a tar stream and back, for the client and
// the agent alike. It is not a public API.
package tree

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"syscall"
)

const (
	// MaxPathBytes is the longest name that an archive may hold.
	MaxPathBytes = 4096
	// EntryOp is the Op of an fs.PathError whose Path is an entry's name.
	EntryOp = "archive entry"
	// maxSkipped is how many skipped paths are reported by name.
	maxSkipped  = 100
	bufferBytes = 128 << 10
)

// ErrChanged means that a file shrank or was replaced while it was being read.
var ErrChanged = errors.New("it changed while it was being read")

// skipList names the first paths that were left out, and counts the rest.
type skipList struct {
	names []string
	more  int
}

func (s *skipList) add(name string) {
	if len(s.names) < maxSkipped {
		s.names = append(s.names, name[:min(len(name), 1024)])
	} else {
		s.more++
	}
}

func (s *skipList) report() []string {
	if s.more > 0 {
		return append(s.names, fmt.Sprintf("(and %d more)", s.more))
	}
	return append([]string{}, s.names...)
}

type inode struct{ device, number uint64 }

type packer struct {
	out     *tar.Writer
	buffer  []byte
	linked  map[inode]string
	skipped skipList
	// raw is what out writes to, for sparse files.
	raw         io.Writer
	keepHoles   bool
	sparseFiles int
}

// Pack writes the contents of root to w as a PAX archive, in name order. It
// follows no link and records no owner. It returns the paths that it left out:
// sockets, FIFOs and devices. Holes are written as zeros, which every reader takes.
func Pack(w io.Writer, root *os.Root) (skipped []string, err error) { return pack(w, root, false) }

// PackSparse is Pack with holes left out, for a reader that knows GNU tar's sparse files.
func PackSparse(w io.Writer, root *os.Root) (skipped []string, err error) { return pack(w, root, true) }

func pack(w io.Writer, root *os.Root, keepHoles bool) (skipped []string, err error) {
	p := newPacker(w, keepHoles)
	if err := p.directory(root, ""); err != nil {
		return nil, err
	}
	return p.skipped.report(), p.out.Close()
}

func newPacker(w io.Writer, keepHoles bool) packer {
	return packer{out: tar.NewWriter(w), raw: w, keepHoles: keepHoles, buffer: make([]byte, bufferBytes), linked: map[inode]string{}}
}

func (p *packer) directory(dir *os.Root, prefix string) error {
	listing, err := dir.Open(".")
	if err != nil {
		return at(prefix, err)
	}
	names, err := listing.Readdirnames(-1)
	_ = listing.Close()
	if err != nil {
		return at(prefix, err)
	}
	slices.Sort(names)
	for _, name := range names {
		// What was deleted since the listing is no longer part of the tree.
		if err := p.entry(dir, name, path.Join(prefix, name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

func (p *packer) entry(dir *os.Root, name, full string) error {
	if len(full) > MaxPathBytes {
		return at(full[:256]+"...", syscall.ENAMETOOLONG)
	}
	info, err := dir.Lstat(name)
	if err != nil {
		return at(full, err)
	}
	header := &tar.Header{Format: tar.FormatPAX, Name: full, Mode: int64(info.Mode().Perm()), ModTime: info.ModTime()}
	switch info.Mode().Type() {
	case fs.ModeDir:
		sub, err := dir.OpenRoot(name)
		if err != nil {
			return at(full, err)
		}
		defer sub.Close()
		header.Typeflag, header.Name = tar.TypeDir, full+"/"
		if err := p.out.WriteHeader(header); err != nil {
			return err
		}
		return p.directory(sub, full)
	case fs.ModeSymlink:
		header.Typeflag = tar.TypeSymlink
		if header.Linkname, err = dir.Readlink(name); err != nil {
			return at(full, err)
		}
		return p.out.WriteHeader(header)
	case 0:
		return p.file(dir, name, header)
	default:
		p.skipped.add(full)
		return nil
	}
}

func (p *packer) file(dir *os.Root, name string, header *tar.Header) error {
	// O_NONBLOCK, in case a FIFO has taken the file's place.
	file, err := dir.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return at(header.Name, err)
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return at(header.Name, err)
	} else if !info.Mode().IsRegular() {
		return at(header.Name, ErrChanged)
	}
	stat := info.Sys().(*syscall.Stat_t)
	if stat.Nlink > 1 {
		id := inode{uint64(stat.Dev), stat.Ino} //nolint:unconvert // Dev's type varies by platform.
		if first, seen := p.linked[id]; seen {
			header.Typeflag, header.Linkname = tar.TypeLink, first
			return p.out.WriteHeader(header)
		}
		p.linked[id] = header.Name
	}
	header.Typeflag, header.Size = tar.TypeReg, info.Size()
	if p.keepHoles && stat.Blocks*512 < header.Size {
		if extents := findData(file, header.Size); extents != nil {
			return p.sparseFile(file, header, extents)
		}
	}
	if err := p.out.WriteHeader(header); err != nil {
		return err
	}
	return p.copy(p.out, file, header.Name, extent{0, header.Size})
}

// at puts an entry's whole name on an error, in place of the last element alone.
func at(name string, err error) error {
	if inner, ok := errors.AsType[*fs.PathError](err); ok {
		err = inner.Err
	} else if inner, ok := errors.AsType[*os.LinkError](err); ok {
		err = inner.Err
	}
	return &fs.PathError{Op: EntryOp, Path: name, Err: err}
}
