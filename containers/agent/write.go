package agent

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers/link"
)

const (
	maxLinkHops = 40
	// temporaryPrefix starts the name of what is on its way to another name. A watch reports none of them.
	temporaryPrefix = ".sandboxd-"
	// newPrefix is that for a file that replaces none.
	newPrefix = temporaryPrefix + "new-"
)

// writeFile fills a file apart, and only then puts it in place. So nobody sees a part of it, and a cut upload leaves nothing.
func (a files) writeFile(request link.Request, stream *link.Stream) (entry api.Entry, err error) {
	var file *staged
	if err := a.threads.quick.do(func() (err error) {
		file, err = stage(request.Path, request.Mode, openUnnamed)
		return err
	}); err != nil {
		return entry, err
	}
	_, err = link.CopyUpTo(a.sizes.Transfer, gatedFile{file.File, a.threads.gate}, stream)
	if err = a.threads.quick.do(func() error { return file.finish(err) }); err != nil {
		return entry, err
	}
	return a.stat(file.target)
}

// followLinks finds the file that a shell's redirection would write, which need not exist.
func followLinks(name string) (string, error) {
	for range maxLinkHops {
		target, err := os.Readlink(name)
		if err != nil {
			return name, nil //nolint:nilerr // Not a link. Any other fault shows when it is opened.
		}
		if dir, _ := path.Split(name); !path.IsAbs(target) {
			target = dir + target
		}
		name = target
	}
	return "", unix.ELOOP
}

// staged is a file on its way to its name.
type staged struct {
	*os.File
	target, temporary string
	named             bool // whether it has the temporary name yet
}

func openUnnamed(dir string) (*os.File, error) {
	return os.OpenFile(dir, os.O_WRONLY|unix.O_TMPFILE, 0o600)
}

func stage(name string, mode *uint32, openUnnamed func(dir string) (*os.File, error)) (*staged, error) {
	target, err := followLinks(name)
	if err != nil {
		return nil, err
	}
	dir, base := path.Split(target)
	if base == "" {
		return nil, unix.EISDIR
	}
	old, err := replaceable(target)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	prefix := temporaryPrefix
	if old == nil {
		prefix = newPrefix
	}
	s := &staged{target: target, temporary: dir + prefix + rand.Text()}
	s.File, err = openUnnamed(dir)
	if errors.Is(err, unix.EOPNOTSUPP) { // as on an overlay before Linux 6.10
		s.File, err = os.OpenFile(s.temporary, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		s.named = true
	}
	if err != nil {
		return nil, err
	}
	if err := s.inherit(old, mode); err != nil {
		return nil, s.finish(err)
	}
	return s, nil
}

// replaceable returns the file that is there, or nil for none.
func replaceable(target string) (fs.FileInfo, error) {
	info, err := os.Stat(target)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	// A rename would replace a file that this user may not write.
	return info, errors.Join(requireRegular(target, info), unix.Access(target, unix.W_OK))
}

// inherit gives the file the owner of the one that it replaces, if there is one, and that one's mode unless there is another.
func (s *staged) inherit(old fs.FileInfo, mode *uint32) error {
	permissions := fs.FileMode(0o644)
	if old != nil {
		permissions = old.Mode().Perm()
		owner := old.Sys().(*syscall.Stat_t)
		_ = s.Chown(int(owner.Uid), int(owner.Gid)) // only root may give a file away
	}
	if mode != nil {
		permissions = fs.FileMode(*mode)
	}
	return s.Chmod(permissions)
}

// finish puts the file in place, or after a failure leaves nothing of it. It returns the first failure.
func (s *staged) finish(failure error) error {
	defer s.Close()
	if failure == nil && !s.named {
		failure = unix.Linkat(unix.AT_FDCWD, procPath(s.Fd()), unix.AT_FDCWD, s.temporary, unix.AT_SYMLINK_FOLLOW)
		s.named = failure == nil
	}
	if failure == nil {
		failure = unix.Rename(s.temporary, s.target)
	}
	if failure != nil && s.named {
		_ = unix.Unlink(s.temporary)
	}
	return failure
}
