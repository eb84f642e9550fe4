package tree

import (
	"archive/tar"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"

	"golang.org/x/sys/unix"
)

type wholeUnpacker struct {
	unpacker
	asRoot bool
}

// UnpackWhole writes what [Whole.Pack] has packed under root, and changes nothing outside that. It makes setuid
// files, so it is for a sandbox's own filesystem alone. Only root sets owners. It returns the number of entries.
func UnpackWhole(r io.Reader, root *os.Root) (entries int64, err error) {
	u := wholeUnpacker{unpacker{root: root, buffer: make([]byte, bufferBytes)}, os.Geteuid() == 0}
	// A directory's entries follow it, so it is finished once one comes that is not in it.
	var open []*tar.Header
	finishBefore := func(name string) error {
		for len(open) > 0 && !within(open[len(open)-1].Name, name) {
			dir := open[len(open)-1]
			open = slices.Delete(open, len(open)-1, len(open))
			if err := u.finish(dir); err != nil {
				return describe(dir.Name, err)
			}
		}
		return nil
	}
	err = walk(r, nil, func(header *tar.Header, content content) error {
		if err := finishBefore(header.Name); err != nil || header.Name == "." {
			return err
		}
		entries++
		if len(open) == 0 {
			defer u.unlockParents(header.Name)()
		}
		if header.Typeflag == tar.TypeDir {
			open = append(open, header)
		}
		return describe(header.Name, u.entry(header, content))
	})
	if err != nil {
		return entries, err
	}
	return entries, finishBefore(".")
}

func within(dir, name string) bool {
	return len(name) > len(dir) && name[len(dir)] == '/' && name[:len(dir)] == dir
}

func (u *wholeUnpacker) entry(header *tar.Header, content content) (err error) {
	name := header.Name
	if former, err := u.root.Lstat(name); err == nil {
		if former.IsDir() && header.Typeflag == tar.TypeDir {
			return nil
		}
		if err := u.root.RemoveAll(name); err != nil {
			return err
		}
	}
	switch header.Typeflag {
	case tar.TypeDir:
		return u.create(name, func() error { return u.root.Mkdir(name, 0o700) })
	case tar.TypeLink:
		defer u.unlockParents(header.Linkname)()
		return u.create(name, func() error { return u.root.Link(header.Linkname, name) })
	case tar.TypeSymlink:
		err = u.create(name, func() error { return u.root.Symlink(header.Linkname, name) })
	case tar.TypeFifo:
		err = u.create(name, func() error { return u.fifo(name) })
	case tar.TypeReg:
		err = u.file(header, 0o600, content)
	default:
		return nil
	}
	if err != nil {
		return err
	}
	return u.finish(header)
}

// unlockParents is for directories that are finished or were there before, and may be closed to their own owner.
func (u *wholeUnpacker) unlockParents(name string) (lock func()) {
	var locks []func()
	for i, char := range name {
		if char != '/' {
			continue
		}
		if info, err := u.root.Lstat(name[:i]); err == nil {
			locks = append(locks, unlock(u.root, name[:i], info, 0o700))
		}
	}
	return func() {
		for _, lock := range slices.Backward(locks) {
			lock()
		}
	}
}

func (u *wholeUnpacker) fifo(name string) error {
	dir, err := u.root.Open(path.Dir(name))
	if err != nil {
		return err
	}
	defer dir.Close()
	if err := unix.Mkfifoat(int(dir.Fd()), path.Base(name), 0o600); err != nil {
		return &fs.PathError{Op: "mkfifo", Path: name, Err: err}
	}
	return nil
}

// finish gives an entry its owner first, since that takes the setuid bit away.
func (u *wholeUnpacker) finish(header *tar.Header) (err error) {
	if u.asRoot {
		err = u.root.Lchown(header.Name, header.Uid, header.Gid)
	}
	if err != nil || header.Typeflag == tar.TypeSymlink {
		return err
	}
	if header.Typeflag == tar.TypeDir {
		return finishDirectory(u.root, header.Name, header.FileInfo().Mode(), header.ModTime)
	}
	return errors.Join(u.root.Chtimes(header.Name, header.ModTime, header.ModTime), u.root.Chmod(header.Name, header.FileInfo().Mode()))
}
