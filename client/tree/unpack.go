package tree

import (
	"archive/tar"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"syscall"
	"time"
)

type pendingDir struct {
	name    string
	mode    fs.FileMode
	modTime time.Time
}

type unpacker struct {
	root    *os.Root
	buffer  []byte
	dirs    map[string]pendingDir // by name, since an archive may repeat one without end
	skipped skipList
	onHost  bool
	// parents are the directories that were made on the host for an entry that came before their own.
	parents map[string]bool
	guard   *guard
}

// Unpack writes a tar stream's entries under root, replacing files that are
// there. Whatever the stream holds, it changes nothing outside root, and makes
// no device and no setuid or setgid file. Holes and blocks of zeros become holes.
// It returns the number of entries made, and the names of those skipped.
func Unpack(r io.Reader, root *os.Root) (entries int64, skipped []string, err error) {
	return (&unpacker{root: root}).unpack(r)
}

// UnpackOnHost is Unpack for a user's own disk: the files and directories that are there keep their permissions.
func UnpackOnHost(r io.Reader, root *os.Root) (entries int64, skipped []string, err error) {
	return (&unpacker{root: root, onHost: true, parents: map[string]bool{}}).unpack(r)
}

func (u *unpacker) unpack(r io.Reader) (entries int64, skipped []string, err error) {
	root := u.root
	u.buffer = make([]byte, bufferBytes)
	u.dirs = map[string]pendingDir{}
	err = walk(r, nil, func(header *tar.Header, content content) error {
		if header.Name == "." {
			return nil // the target keeps its own mode
		}
		if err := u.guard.checkEntry(header); err != nil {
			return describe(header.Name, err)
		}
		made, err := u.entry(header, content)
		if made {
			entries++
		}
		return describe(header.Name, err)
	})
	if err != nil {
		return entries, nil, err
	}
	// Last, and children first: a directory may be read-only, and filling one changes its time.
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(u.dirs))) {
		dir := u.dirs[name]
		if info, err := root.Lstat(dir.name); err != nil || !info.IsDir() || u.guard.check(dir.name) != nil {
			continue // a later entry took its place
		}
		if err := finishDirectory(root, dir.name, dir.mode, dir.modTime); err != nil {
			return entries, nil, describe(dir.name, err)
		}
	}
	return entries, u.skipped.report(), nil
}

// finishDirectory leaves another user's as it is, such as one that was made on the way to a mount.
func finishDirectory(root *os.Root, name string, mode fs.FileMode, modTime time.Time) error {
	err := errors.Join(root.Chtimes(name, modTime, modTime), root.Chmod(name, mode))
	if errors.Is(err, syscall.EPERM) {
		return nil
	}
	return err
}

func describe(name string, err error) error {
	_, onPath := errors.AsType[*fs.PathError](err)
	_, onLink := errors.AsType[*os.LinkError](err)
	if !onPath && !onLink {
		return err
	}
	if _, fromKernel := errors.AsType[syscall.Errno](err); !fromKernel {
		// os.Root's own refusal, for which it exports no value.
		return fmt.Errorf("%w: the entry %q leads out of the target directory through a link", ErrInvalid, name)
	}
	return at(name, err)
}

func (u *unpacker) entry(header *tar.Header, content content) (made bool, err error) {
	name, mode := header.Name, fs.FileMode(header.Mode).Perm()
	switch header.Typeflag {
	case tar.TypeDir:
		err = u.directory(pendingDir{name, mode, header.ModTime})
	case tar.TypeReg, tar.TypeGNUSparse, tar.TypeCont:
		err = u.file(header, mode, content)
	case tar.TypeSymlink:
		err = u.create(name, func() error { return u.root.Symlink(header.Linkname, name) })
	case tar.TypeLink:
		// GNU tar writes a file that was named twice as a link to itself.
		if header.Linkname != name {
			err = u.create(name, func() error { return u.root.Link(header.Linkname, name) })
		}
		if errors.Is(err, fs.ErrNotExist) {
			err = fmt.Errorf("%w: the entry %q is a hard link to %q, which it does not hold", ErrInvalid, name, header.Linkname)
		}
	default:
		u.skipped.add(name)
		return false, nil
	}
	return err == nil, err
}

func (u *unpacker) directory(dir pendingDir) (err error) {
	if info, statErr := u.root.Lstat(dir.name); statErr != nil || !info.IsDir() {
		err = u.create(dir.name, func() error { return u.root.Mkdir(dir.name, 0o700) })
	} else {
		if earlier, repeated := u.dirs[dir.name]; u.onHost && repeated {
			dir.mode = earlier.mode // what it has now is only for filling it
		} else if u.onHost && !u.parents[dir.name] {
			dir.mode = info.Mode()
		}
		if info.Mode().Perm()&0o700 != 0o700 {
			err = u.root.Chmod(dir.name, info.Mode().Perm()|0o700)
		}
	}
	u.dirs[dir.name] = dir
	return err
}

// file writes beside a name that is in use, and then renames, so that an
// archive which is cut short or does not fit leaves the old file whole.
func (u *unpacker) file(header *tar.Header, mode fs.FileMode, content content) error {
	var file *os.File
	name := header.Name
	err := u.create(name, func() (err error) {
		const flags = os.O_WRONLY | os.O_CREATE | os.O_EXCL
		if file, err = u.root.OpenFile(name, flags, 0o600); errors.Is(err, fs.ErrExist) {
			name = path.Join(path.Dir(name), ".sandboxd-"+rand.Text())
			file, err = u.root.OpenFile(name, flags, 0o600)
		}
		return err
	})
	if err != nil {
		return err
	}
	end, err := content.writeTo(file, u.buffer)
	if err == nil && end < header.Size {
		err = file.Truncate(header.Size)
	}
	inherited := false
	if err == nil && u.onHost && name != header.Name {
		inherited, err = Inherit(file, u.root, header.Name)
	}
	if err == nil && !inherited {
		err = file.Chmod(mode)
	}
	err = errors.Join(err, file.Close(), u.root.Chtimes(name, header.ModTime, header.ModTime))
	if err == nil && name != header.Name {
		err = u.create(header.Name, func() error { return u.root.Rename(name, header.Name) })
	}
	if err != nil {
		_ = u.root.Remove(name) // a part of a file must not pass for the whole
	}
	return err
}

// create runs add, which must refuse an existing name, after clearing its way
// if need be. Replacing, not overwriting, keeps a write from going through a link.
func (u *unpacker) create(name string, add func() error) error {
	err := add()
	switch {
	case errors.Is(err, fs.ErrNotExist):
		for dir := path.Dir(name); u.onHost && dir != "."; dir = path.Dir(dir) {
			if _, err := u.root.Lstat(dir); err == nil {
				break
			}
			u.parents[dir] = true
		}
		err = u.root.MkdirAll(path.Dir(name), 0o755)
	case errors.Is(err, fs.ErrExist), errors.Is(err, syscall.EISDIR):
		err = u.root.Remove(name)
	default:
		return err
	}
	if err != nil {
		return err
	}
	return add()
}
