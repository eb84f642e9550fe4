package tree

import (
	"archive/tar"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"syscall"
)

// typeRemoved marks a path that the base has and the tree has not. No device is ever packed, so its type is free for that.
const typeRemoved = tar.TypeChar

const (
	// maxHeldBytes bounds the names that a pack holds at once: those in the directories on its way, and of all files with hard links.
	maxHeldBytes  = 64 << 20
	heldNameBytes = 64
)

// Whole says how to pack a tree that stands still, with its owners, FIFOs and every bit of its modes.
// Only [UnpackWhole] reads all of that back.
type Whole struct {
	// Base, if set, is a tree that this one was copied from without a change to any inode. Only the differences are packed.
	Base *os.Root
	// Ignore names the paths that count on neither side, with all that is in them. It may be nil.
	Ignore func(name string) bool
	// Drop names the files that count as removed. It may be nil.
	Drop func(info fs.FileInfo) bool
	// FilesOnly leaves out all but regular files.
	FilesOnly bool
	KeepHoles bool
	// RootUID and RootGID are the ids that the tree's own root has here.
	RootUID, RootGID int
}

type wholePacker struct {
	packer
	Whole
	// unsent are the directories on the way here that are packed only if something in them is.
	unsent    []*tar.Header
	heldBytes int
}

// Pack writes the contents of root to w. It follows no link, and leaves out sockets and devices.
func (how Whole) Pack(w io.Writer, root *os.Root) error {
	p := wholePacker{packer: newPacker(w, how.KeepHoles), Whole: how}
	if err := p.directory(root, how.Base, ""); err != nil {
		return err
	}
	return p.out.Close()
}

// directory takes a nil base for one that has nothing.
func (p *wholePacker) directory(dir, base *os.Root, prefix string) error {
	names, err := p.names(dir, base)
	defer func() {
		for _, name := range names {
			p.heldBytes -= len(name) + heldNameBytes
		}
	}()
	if err != nil {
		return at(prefix, err)
	}
	slices.Sort(names)
	for i, name := range names {
		if i > 0 && name == names[i-1] {
			continue
		}
		full := path.Join(prefix, name)
		if p.Ignore != nil && p.Ignore(full) {
			continue
		}
		if err := p.entry(dir, base, name, full); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

func (p *wholePacker) hold(name string) error {
	p.heldBytes += len(name) + heldNameBytes
	if p.heldBytes > maxHeldBytes {
		return syscall.ENOMEM
	}
	return nil
}

// names lists and holds what is in each directory that is not nil.
func (p *wholePacker) names(dirs ...*os.Root) (names []string, err error) {
	for _, dir := range dirs {
		if dir != nil && err == nil {
			names, err = p.appendNames(names, dir)
		}
	}
	return names, err
}

func (p *wholePacker) appendNames(names []string, dir *os.Root) ([]string, error) {
	listing, err := dir.Open(".")
	if err != nil {
		return names, err
	}
	defer listing.Close()
	for {
		batch, err := listing.Readdirnames(1024)
		for _, name := range batch {
			names = append(names, name)
			if err := p.hold(name); err != nil {
				return names, err
			}
		}
		if errors.Is(err, io.EOF) {
			return names, nil
		} else if err != nil {
			return names, err
		}
	}
}

// look returns nil for what is not there.
func look(dir *os.Root, name string) (fs.FileInfo, error) {
	if dir == nil {
		return nil, nil
	}
	info, err := dir.Lstat(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return info, err
}

// untouched relies on the time of an inode's last change, which no program can set.
func untouched(now, former fs.FileInfo) bool {
	if former == nil || now.Mode() != former.Mode() || now.Size() != former.Size() {
		return false
	}
	return now.Sys().(*syscall.Stat_t).Ctim == former.Sys().(*syscall.Stat_t).Ctim
}

func (p *wholePacker) entry(dir, base *os.Root, name, full string) error {
	if len(full) > MaxPathBytes {
		return at(full[:256]+"...", syscall.ENAMETOOLONG)
	}
	info, err := look(dir, name)
	former, baseErr := look(base, name)
	if err := errors.Join(err, baseErr); err != nil {
		return at(full, err)
	}
	switch {
	case info != nil && info.IsDir():
		return p.subdirectory(dir, base, name, p.header(full, info), info, former)
	case info != nil && untouched(info, former):
		return nil
	case info != nil && p.wants(info):
		return p.leaf(dir, name, p.header(full, info), info)
	case former == nil || p.FilesOnly:
		return nil
	}
	return p.send(&tar.Header{Format: tar.FormatPAX, Typeflag: typeRemoved, Name: full})
}

func (p *wholePacker) wants(info fs.FileInfo) bool {
	if info.Mode().IsRegular() {
		return p.Drop == nil || !p.Drop(info)
	}
	return !p.FilesOnly && info.Mode()&(fs.ModeSymlink|fs.ModeNamedPipe) != 0
}

func (p *wholePacker) header(full string, info fs.FileInfo) *tar.Header {
	stat := info.Sys().(*syscall.Stat_t)
	return &tar.Header{
		Format: tar.FormatPAX, Name: full, Mode: int64(stat.Mode & 0o7777), ModTime: info.ModTime(),
		Uid: max(int(stat.Uid)-p.RootUID, 0), Gid: max(int(stat.Gid)-p.RootGID, 0),
	}
}

// send writes the directories that have been waiting, and then headers.
func (p *wholePacker) send(headers ...*tar.Header) error {
	for _, header := range append(p.unsent, headers...) {
		if err := p.out.WriteHeader(header); err != nil {
			return err
		}
	}
	p.unsent = nil
	return nil
}

func (p *wholePacker) subdirectory(dir, base *os.Root, name string, header *tar.Header, info, former fs.FileInfo) (err error) {
	defer unlock(dir, name, info, 0o500)()
	sub, err := dir.OpenRoot(name)
	if err != nil {
		return at(header.Name, err)
	}
	defer sub.Close()
	var subBase *os.Root
	if former != nil && former.IsDir() {
		subBase, err = base.OpenRoot(name)
		if err != nil {
			return at(header.Name, err)
		}
		defer subBase.Close()
	}
	header.Typeflag = tar.TypeDir
	switch {
	case p.FilesOnly:
	case untouched(info, former):
		p.unsent = append(p.unsent, header)
		defer func() { p.unsent = p.unsent[:max(len(p.unsent)-1, 0)] }()
	default:
		err = p.send(header)
	}
	if err != nil {
		return err
	}
	return p.directory(sub, subBase, header.Name)
}

func (p *wholePacker) leaf(dir *os.Root, name string, header *tar.Header, info fs.FileInfo) (err error) {
	switch info.Mode().Type() {
	case fs.ModeSymlink:
		header.Typeflag = tar.TypeSymlink
		header.Linkname, err = dir.Readlink(name)
		if err != nil {
			return at(header.Name, err)
		}
		return p.send(header)
	case fs.ModeNamedPipe:
		header.Typeflag = tar.TypeFifo
		return p.send(header)
	}
	if err := p.send(); err != nil {
		return err
	}
	if info.Sys().(*syscall.Stat_t).Nlink > 1 {
		if err := p.hold(header.Name); err != nil {
			return at(header.Name, err)
		}
	}
	defer unlock(dir, name, info, 0o400)()
	return p.file(dir, name, header)
}

// unlock lends an entry's owner the rights that it has taken from itself, until lock is called.
func unlock(dir *os.Root, name string, info fs.FileInfo, rights fs.FileMode) (lock func()) {
	if info.Mode()&rights == rights || os.Geteuid() == 0 {
		return func() {}
	}
	_ = dir.Chmod(name, info.Mode()|rights) // a failure shows when it is opened
	return func() { _ = dir.Chmod(name, info.Mode()) }
}
